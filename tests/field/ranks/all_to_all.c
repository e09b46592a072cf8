/* all_to_all ROUNDS [settle]: after a fence, every rank at once sends to every other, and checks what it
 * gets. With "settle", each pair must end up with one rail. */
#include "rank.h"

#include <stdlib.h>

struct note {
    int from;
    int to;
    long round;
};

static void exchange(rh_context *rh, long round, rh_request **sends)
{
    int rank = rh_rank(rh);
    int size = rh_size(rh);
    for (int peer = 0; peer < size; peer++)
        EXPECT_OK(rh_send(rh, peer, 0, &(struct note){rank, peer, round}, sizeof(struct note), &sends[peer]));
    for (int peer = 0; peer < size; peer++) {
        struct note note;
        receive_now(rh, peer, 0, &note, sizeof note);
        EXPECT(note.from == peer && note.to == rank && note.round == round);
    }
    EXPECT_OK(rh_wait_all(rh, sends, (size_t)size, PATIENCE_MS, NULL, NULL));
}

static void settle(rh_context *rh)
{
    nanos start = clock_now();
    for (int peer = 0; peer < rh_size(rh); peer++)
        for (; peer != rh_rank(rh) && counters_of(rh, peer).rails != 1; rh_poll(rh, 10))
            be_patient(start, "exactly one rail");
}

int main(int argc, char **argv)
{
    long rounds = argument(argc, argv, 1);
    rh_context *rh = join();
    rh_request **sends = calloc((size_t)rh_size(rh), sizeof(rh_request *));
    EXPECT(sends);
    fence(rh);
    for (long round = 0; round < rounds; round++)
        exchange(rh, round, sends);
    if (argc > 2)
        settle(rh);
    fence(rh);
    EXPECT_STATUS(rh_probe(rh, RH_ANY_PEER, 0, RH_ANY_TAG, 0, NULL, NULL), RH_TIMEOUT);
    leave(rh);
    free(sends);
    say("cpu %.3f", cpu_seconds());
    return 0;
}
