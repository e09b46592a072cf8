/* Once warm, a pass of messages, puts, gets and atomics of every kind of size makes no allocation.
 *
 * A pool may still grow when timing first brings a new peak, so it is enough that one of several passes is
 * clean on both ranks. */
#include "allocations.h"

#include "rank.h"

#include <inttypes.h>
#include <stdlib.h>

enum { PASSES = 20, ROUNDS = 20, WINDOW = 16, LARGEST = 256 * 1024 };

static struct {
    uint64_t word;
    char bytes[LARGEST];
} shared;

/* The sends come first, so that some messages find no receive posted. */
static void run_round(rh_context *rh, rh_key key, size_t size)
{
    static char out[LARGEST];
    static char in[LARGEST];
    rh_peer other = 1 - rh_rank(rh);
    rh_request *requests[2 * WINDOW];
    for (int i = 0; i < WINDOW; i++)
        EXPECT_OK(rh_send(rh, other, 0, out, size, &requests[i]));
    put_now(rh, other, key, out, size);
    get_now(rh, other, key, in, size);
    EXPECT_OK(rh_atomic(rh, other, key, 0, &(rh_update){.kind = RH_ADD, .width = 8}, NULL, NULL));
    for (int i = 0; i < WINDOW; i++)
        EXPECT_OK(rh_recv(rh, other, 0, RH_EXACT_TAG, in, size, &requests[WINDOW + i]));
    EXPECT_OK(rh_wait_all(rh, requests, COUNT_OF(requests), PATIENCE_MS, NULL, NULL));
    EXPECT_OK(rh_flush(rh, other, PATIENCE_MS, NULL));
}

/* Returns the allocations of both ranks. */
static uint64_t run_pass(rh_context *rh, rh_key key)
{
    static const size_t sizes[] = {8, 1000, 20000, LARGEST};
    uint64_t before = allocations_so_far();
    for (size_t round = 0; round < ROUNDS * COUNT_OF(sizes); round++)
        run_round(rh, key, sizes[round % COUNT_OF(sizes)]);
    uint64_t mine = allocations_so_far() - before;
    uint64_t theirs;
    send_now(rh, 1 - rh_rank(rh), 1, &mine, sizeof mine);
    receive_now(rh, 1 - rh_rank(rh), 1, &theirs, sizeof theirs);
    return mine + theirs;
}

int main(void)
{
    rh_context *rh = join();
    EXPECT(allocations_so_far() > 0);
    offer(rh, "shared", &shared, sizeof shared, RH_READ | RH_WRITE);
    rh_key key = key_of(rh, 1 - rh_rank(rh), "shared");
    uint64_t count = 1;
    for (int pass = 1; pass <= PASSES && count; pass++) {
        count = run_pass(rh, key);
        say("pass %d: %" PRIu64 " allocations", pass, count);
    }
    EXPECT(count == 0);
    fence(rh);
    leave(rh);
    return 0;
}
