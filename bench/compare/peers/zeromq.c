/* ZeroMQ, over a PAIR socket. Large messages are sent without a copy. */
#include "../contender.h"

#include <err.h>
#include <stdlib.h>
#include <zmq.h>

enum { COPIED_MOST = 4096 };

static void *pair;

static void check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", zmq_strerror(zmq_errno()));
}

static void transfer(const struct transfer *list, int count)
{
    for (const struct transfer *one = list; one < list + count; one++) {
        if (!one->sends)
            check(zmq_recv(pair, one->buffer, one->size, 0));
        else if (one->size > COPIED_MOST)
            check(zmq_send_const(pair, one->buffer, one->size, 0));
        else
            check(zmq_send(pair, one->buffer, one->size, 0));
    }
}

int main(int argc, char **argv)
{
    int rank = contender_fork();
    void *context = zmq_ctx_new();
    pair = zmq_socket(context, ZMQ_PAIR);
    char mine[256] = "";
    char theirs[sizeof mine];
    if (rank == 0) {
        check(zmq_bind(pair, "tcp://127.0.0.1:*"));
        check(zmq_getsockopt(pair, ZMQ_LAST_ENDPOINT, mine, &(size_t){sizeof mine}));
    }
    contender_swap(mine, sizeof mine, theirs, sizeof theirs);
    if (rank == 1)
        check(zmq_connect(pair, theirs));
    contender_main(&(struct contender){.rank = rank, .size = 2, .transfer = transfer}, argc, argv);
    zmq_close(pair);
    return zmq_ctx_term(context) ? EXIT_FAILURE : EXIT_SUCCESS;
}
