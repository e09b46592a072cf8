/* Rank 1 computes, without a library call, until rank 0 has finished its puts, gets and atomics. They are
 * also the first traffic between the two, so even the rail is made meanwhile. */
#include "rank.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { LENGTH = 3 * 1024 * 1024, BEFORE = 1, AFTER = 2, ADDITIONS = 100 };

static void compute(rh_context *rh, void *memory)
{
    static _Atomic uint64_t counter;
    offer(rh, "memory", memory, LENGTH, RH_READ | RH_WRITE);
    offer(rh, "counter", (void *)&counter, sizeof counter, RH_WRITE);
    fence(rh);
    cue("computing");
    for (nanos start = clock_now(); !cued("done"); be_patient(start, "the other rank"))
        continue;
    EXPECT(atomic_load(&counter) == ADDITIONS);
    fence(rh);
    EXPECT(pattern_matches(memory, LENGTH, AFTER));
}

static void operate(rh_context *rh, void *memory)
{
    fence(rh);
    rh_key key = key_of(rh, 1, "memory");
    rh_key counter = key_of(rh, 1, "counter");
    await_cue(NULL, "computing");
    get_now(rh, 1, key, memory, LENGTH);
    EXPECT(pattern_matches(memory, LENGTH, BEFORE));
    pattern_fill(memory, LENGTH, AFTER);
    put_now(rh, 1, key, memory, LENGTH);
    for (int i = 0; i < ADDITIONS; i++)
        EXPECT_OK(
            rh_atomic(rh, 1, counter, 0, &(rh_update){.kind = RH_ADD, .width = 8, .operand = 1}, NULL, NULL));
    EXPECT_OK(rh_flush(rh, 1, PATIENCE_MS, NULL));
    cue("done");
    fence(rh);
}

int main(void)
{
    rh_context *rh = join();
    void *memory = patterned(LENGTH, rh_rank(rh) == 1 ? BEFORE : 0);
    (rh_rank(rh) == 1 ? compute : operate)(rh, memory);
    leave(rh);
    free(memory);
    return 0;
}
