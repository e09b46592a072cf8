/* The yardstick: one spinning TCP socket, with no header, and a window of small messages in one write. */
#include "../contender.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>

enum { PACKED_MOST = METHOD_WINDOW * 4096, KERNEL_BUFFER = 1 << 20 };

static int stream;

/* Spinning in poll(), unlike spinning in recv(), leaves the socket's lock to the sender. */
static void move(bool sends, char *bytes, size_t left)
{
    while (left > 0) {
        if (!sends && poll(&(struct pollfd){.fd = stream, .events = POLLIN}, 1, 0) == 0)
            continue;
        ssize_t moved =
            sends ? send(stream, bytes, left, MSG_DONTWAIT) : recv(stream, bytes, left, MSG_DONTWAIT);
        if (moved < 0 && errno == EAGAIN)
            continue;
        if (moved <= 0)
            errx(EXIT_FAILURE, "the connection broke");
        bytes += moved;
        left -= (size_t)moved;
    }
}

/* Between two ranks, the transfers of a list are all alike. */
static void transfer(const struct transfer *list, int count)
{
    static char packed[PACKED_MOST];
    size_t total = list->size * (size_t)count;
    if (count > 1 && total <= sizeof packed) {
        move(list->sends, packed, total);
        return;
    }
    for (int i = 0; i < count; i++)
        move(list->sends, list->buffer, list->size);
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *generic = (struct sockaddr *)&address;
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, generic, length) || listen(listener, 1) || getsockname(listener, generic, &length))
        err(EXIT_FAILURE, "cannot listen");

    int rank = contender_fork();
    stream = rank ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, NULL, NULL);
    if (rank && connect(stream, generic, length))
        err(EXIT_FAILURE, "cannot connect");
    setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(stream, SOL_SOCKET, SO_SNDBUF, &(int){KERNEL_BUFFER}, sizeof(int));
    setsockopt(stream, SOL_SOCKET, SO_RCVBUF, &(int){KERNEL_BUFFER}, sizeof(int));
    contender_main(&(struct contender){.rank = rank, .size = 2, .transfer = transfer}, argc, argv);
    return EXIT_SUCCESS;
}
