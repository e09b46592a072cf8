/* Encrypted rails are compared with one bare OpenSSL connection on loopback, between two processes that
 * are each pinned to a core. It has the cipher of the rails, and the windows and batches of `railhead bench
 * bandwidth`. It tries blocking and spinning sockets, with and without reading ahead, and prints the best
 * MB/s. */
#include "base/clock.h"
#include "base/compiler.h"
#include "cli/bench/method.h"

#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 1024 * 1024, BATCHES = 7, SOCKET_BUFFER = 1024 * 1024 };
enum { SPINS = 1 << 0, READS_AHEAD = 1 << 1, MANNERS = 4 };

static char buffer[SIZE];

static void must(bool holds, const char *what)
{
    if (!holds)
        errx(1, "cannot %s", what);
}

static unsigned find_key(SSL *ssl, const char *identity, unsigned char *key, unsigned capacity)
{
    (void)ssl;
    (void)identity;
    memset(key, 1, MIN(capacity, 32));
    return MIN(capacity, 32);
}

static unsigned offer_key(SSL *ssl, const char *hint, char *identity, unsigned identity_capacity,
                          unsigned char *key, unsigned capacity)
{
    snprintf(identity, identity_capacity, "bench");
    return find_key(ssl, hint, key, capacity);
}

/* The socket gets the options that a rail has within one host. */
static void connect_pair(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *any = (struct sockaddr *)&address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    must(!bind(listener, any, sizeof address) && !listen(listener, 1) &&
             !getsockname(listener, any, &(socklen_t){sizeof address}) &&
             !connect(ends[0], any, sizeof address),
         "connect");
    ends[1] = accept(listener, NULL, NULL);
    close(listener);
    for (int end = 0; end < 2; end++) {
        setsockopt(ends[end], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(ends[end], IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
        setsockopt(ends[end], SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER}, sizeof(int));
        setsockopt(ends[end], SOL_SOCKET, SO_RCVBUF, &(int){SOCKET_BUFFER}, sizeof(int));
    }
}

static SSL *secure(int fd, bool leads)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    must(context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
             SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"),
         "set up TLS");
    SSL_CTX_set_psk_client_callback(context, offer_key);
    SSL_CTX_set_psk_server_callback(context, find_key);
    SSL *ssl = SSL_new(context);
    SSL_CTX_free(context);
    must(ssl && SSL_set_fd(ssl, fd) && (leads ? SSL_connect(ssl) : SSL_accept(ssl)) == 1, "shake hands");
    return ssl;
}

static void transfer(SSL *ssl, bool sends, int length)
{
    for (int done = 0; done < length;) {
        int moved = sends ? SSL_write(ssl, buffer, length) : SSL_read(ssl, buffer + done, length - done);
        int error = SSL_get_error(ssl, moved);
        must(!error || error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE, "transfer");
        done += MAX(moved, 0);
    }
}

static double seconds_of_window(SSL *ssl, bool leads)
{
    nanos start = clock_now();
    for (int i = 0; i < METHOD_WINDOW; i++)
        transfer(ssl, leads, SIZE);
    transfer(ssl, !leads, 1);
    return clock_seconds(clock_now() - start);
}

static double measure(SSL *ssl, bool leads, int manner)
{
    fcntl(SSL_get_fd(ssl), F_SETFL, manner & SPINS ? O_NONBLOCK : 0);
    SSL_set_read_ahead(ssl, manner & READS_AHEAD);
    seconds_of_window(ssl, leads);
    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++)
        times[i] = seconds_of_window(ssl, leads);
    return METHOD_WINDOW * SIZE / method_median(times, BATCHES) / 1e6;
}

int main(void)
{
    int ends[2];
    connect_pair(ends);
    pid_t child = fork();
    must(child >= 0, "fork");
    bool leads = child > 0;
    close(ends[leads]);
    must(method_pin(!leads, 1), "find two cores");
    memset(buffer, 1, sizeof buffer);
    SSL *ssl = secure(ends[!leads], leads);
    double best = 0;
    for (int manner = 0; manner < MANNERS; manner++) {
        double bandwidth = measure(ssl, leads, manner);
        best = MAX(best, bandwidth);
    }
    SSL_free(ssl);
    if (leads && wait(NULL) == child)
        printf("{\"value\": %.0f}\n", best);
    return 0;
}
