/* Rank 2 stays away from an allreduce. On the cue "expel", rank 1 expels whoever is absent, and the others go
 * on. On the cue "wake", rank 2 enters at last. */
#include "rank.h"

int main(void)
{
    rh_context *rh = join();
    rh_team *team;
    rh_request *request;
    const rh_op uniform = {.flags = RH_UNIFORM};
    int value = 1;
    EXPECT_OK(rh_team_of_job(rh, &team));
    EXPECT_OK(rh_barrier(rh, team, NULL, &request));
    await_status(rh, request, RH_OK);
    if (rh_rank(rh) == 2) {
        say("away");
        await_cue(NULL, "wake");
        EXPECT_OK(rh_allreduce(rh, team, &value, &value, 1, RH_INT32, RH_SUM, &uniform, &request));
        say("out: %s", await_status(rh, request, RH_EXPELLED).message);
        rh_finalize(rh, PATIENCE_MS, NULL);
        return 0;
    }
    EXPECT_OK(rh_allreduce(rh, team, &value, &value, 1, RH_INT32, RH_SUM, &uniform, &request));
    int absent[4];
    size_t count = 0;
    if (rh_rank(rh) == 1) {
        await_cue(rh, "expel");
        EXPECT_OK(rh_team_absent(rh, team, 2000, absent, COUNT_OF(absent), &count));
        EXPECT(count == 1);
        EXPECT_OK(rh_team_expel(rh, team, absent[0]));
    }
    await_status(rh, request, RH_REVOKED);
    rh_team *rest;
    EXPECT_OK(rh_team_shrink(rh, team, &rest, NULL, &request));
    EXPECT(await_status(rh, request, RH_OK).tag == 1);
    value = 1;
    EXPECT_OK(rh_allreduce(rh, rest, &value, &value, 1, RH_INT32, RH_SUM, NULL, &request));
    await_status(rh, request, RH_OK);
    EXPECT_STATUS(rh_fence(rh, PATIENCE_MS, NULL), RH_PEER_LOST);
    EXPECT_OK(rh_fence_lost(rh, absent, COUNT_OF(absent), &count));
    say("%d go on, and the fence lost %zu: rank %d", value, count, absent[0]);
    await_cue(rh, "end");
    leave(rh);
    return 0;
}
