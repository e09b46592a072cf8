/* resting: every pair speaks, rests until the cue "again", and speaks once more. On the cue "final statuses",
 * each rank but 0 instead waits, outside the library, for a final status on all but 0 that are odd if it is
 * even, and even if it is odd. */
#include "rank.h"

#include <unistd.h>

static void greet_all(rh_context *rh)
{
    for (int peer = 0; peer < rh_size(rh); peer++)
        if (peer != rh_rank(rh))
            greet(rh, peer);
    fence(rh);
}

static void await_verdicts(rh_context *rh)
{
    nanos start = clock_now();
    for (int peer = 1 + rh_rank(rh) % 2; rh_rank(rh) && peer < rh_size(rh); peer += 2)
        for (; rh_peer_status(rh, peer, NULL) == RH_OK; usleep(10000))
            be_patient(start, "a verdict");
    say("has its verdicts");
    await_cue(NULL, "done");
}

int main(void)
{
    rh_context *rh = join();
    greet_all(rh);
    say("{\"local_size\": %d}", rh_local_size(rh));
    say("resting");
    for (nanos start = clock_now(); !cued("again") && !cued("verdicts"); usleep(10000))
        be_patient(start, "a cue");
    if (cued("verdicts"))
        await_verdicts(rh);
    else
        greet_all(rh);
    rh_finalize(rh, PATIENCE_MS, NULL);
    return 0;
}
