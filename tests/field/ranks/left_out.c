/* Rank 2 stops in the middle of a long allreduce. Only rank 0 gives it up, on the cue "abort". */
#include "rank.h"

#include <signal.h>
#include <stdlib.h>

enum { LENGTH = 64 << 20, A_PART = 1 << 20 };

int main(void)
{
    rh_context *rh = join();
    uint8_t *data = patterned(LENGTH, 0);
    rh_team *team;
    rh_request *request;
    EXPECT_OK(rh_team_of_job(rh, &team));
    EXPECT_OK(rh_allreduce(rh, team, data, data, LENGTH, RH_UINT8, RH_SUM, NULL, &request));
    if (rh_rank(rh) == 2) {
        while (counters_of(rh, 1).bytes_received < A_PART)
            rh_poll(rh, 0);
        raise(SIGSTOP);
    }
    if (rh_rank(rh) == 0) {
        await_cue(rh, "abort");
        EXPECT_OK(rh_peer_abort(rh, 2));
    }
    await_status(rh, request, RH_REVOKED);
    EXPECT_OK(rh_team_shrink(rh, team, &team, NULL, &request));
    await_status(rh, request, RH_OK);
    EXPECT_OK(rh_barrier(rh, team, NULL, &request));
    await_status(rh, request, RH_OK);
    say("%d go on", rh_team_size(rh, team));
    rh_finalize(rh, 0, NULL);
    free(data);
    return 0;
}
