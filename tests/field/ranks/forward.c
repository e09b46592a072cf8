/* forward ADDRESS PORT TO_ADDRESS TO_PORT [EVERY]: a TCP proxy. With EVERY, it flips a bit in every so many
 * bytes of each direction, as a faulty device does that makes the TCP checksum anew. It calls from its
 * caller's port if it can, as transparent proxies do. */
#include "rank.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <unistd.h>

static struct sockaddr_in address_at(int argc, char **argv, int index)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)argument(argc, argv, index + 1))};
    EXPECT(inet_pton(AF_INET, argv[index], &address.sin_addr) == 1);
    return address;
}

static void copy(int from, int to, size_t every)
{
    static uint8_t bytes[1 << 16];
    setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    size_t passed = 0;
    for (ssize_t length; (length = read(from, bytes, sizeof bytes)) > 0;) {
        passed += (size_t)length;
        if (every && passed >= every) {
            bytes[length / 2] ^= 1;
            passed = 0;
            say("flipped");
        }
        if (send(to, bytes, (size_t)length, MSG_NOSIGNAL) != length)
            break;
    }
    shutdown(to, SHUT_RDWR);
    shutdown(from, SHUT_RDWR);
}

static _Noreturn void relay(int caller, const struct sockaddr_in *target, size_t every)
{
    int callee = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in source;
    EXPECT(getpeername(caller, (struct sockaddr *)&source, &(socklen_t){sizeof source}) == 0);
    source.sin_addr.s_addr = INADDR_ANY;
    if (bind(callee, (struct sockaddr *)&source, sizeof source) != 0)
        EXPECT(errno == EADDRINUSE);
    if (connect(callee, (const struct sockaddr *)target, sizeof *target) != 0)
        _exit(0);
    if (fork() == 0)
        copy(caller, callee, every);
    else
        copy(callee, caller, every);
    _exit(0);
}

int main(int argc, char **argv)
{
    struct sockaddr_in own = address_at(argc, argv, 1);
    struct sockaddr_in target = address_at(argc, argv, 3);
    size_t every = argc > 5 ? (size_t)argument(argc, argv, 5) : 0;
    signal(SIGCHLD, SIG_IGN);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(setsockopt(listener, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int)) == 0);
    EXPECT(bind(listener, (struct sockaddr *)&own, sizeof own) == 0 && listen(listener, SOMAXCONN) == 0);
    say("listening");
    for (int caller; (caller = accept(listener, NULL, NULL)) >= 0; close(caller))
        if (fork() == 0)
            relay(caller, &target, every);
    return 1;
}
