/* Passes a counter round the ring until the cue "stop", and says whenever it has seen more strays. */
#include "rank.h"

#include <inttypes.h>
#include <unistd.h>

enum { LAP_PAUSE_US = 2000 };

/* Returns the token, which is the lap's number or 0 for the last. */
static uint64_t run_lap(rh_context *rh, uint64_t lap)
{
    int rank = rh_rank(rh);
    int size = rh_size(rh);
    uint64_t token = cued("stop") ? 0 : lap;
    if (rank == 0)
        send_now(rh, 1, 0, &token, sizeof token);
    receive_now(rh, (rank + size - 1) % size, 0, &token, sizeof token);
    EXPECT(token == lap || token == 0);
    if (rank != 0)
        send_now(rh, (rank + 1) % size, 0, &token, sizeof token);
    return token;
}

int main(void)
{
    rh_context *rh = join();
    uint64_t strays = 0;
    for (uint64_t lap = 1; run_lap(rh, lap); lap++) {
        if (lap == 1)
            say("running as %s", rh_uri(rh));
        rh_counters counters = counters_of(rh, RH_ALL_PEERS);
        EXPECT(counters.rails_failed == 0);
        if (counters.strays > strays)
            say("strays %" PRIu64, counters.strays);
        strays = counters.strays;
        usleep(LAP_PAUSE_US);
    }
    fence(rh);
    leave(rh);
    return 0;
}
