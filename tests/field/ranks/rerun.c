/* rerun VALUE: one of two ranks of an open job adds VALUE in an allreduce, which rank 0 starts only on the
 * cue "add". It prints the outcome, and stays until the cue "end". */
#include "rank.h"

int main(int argc, char **argv)
{
    rh_context *rh = join();
    int64_t value = argument(argc, argv, 1);
    rh_team *team;
    rh_request *request;
    rh_result result;
    if (rh_rank(rh) == 0)
        await_cue(rh, "add");
    EXPECT_OK(rh_team_of_job(rh, &team));
    EXPECT_OK(rh_allreduce(rh, team, &value, &value, 1, RH_INT64, RH_SUM, NULL, &request));
    if (rh_rank(rh) == 1) {
        EXPECT_OK(rh_send_with(rh, 0, 0, &(rh_layout){0}, &(rh_op){.flags = RH_DELIVERED}, NULL));
        EXPECT_OK(rh_flush(rh, 0, PATIENCE_MS, NULL));
        say("started");
    }
    if (rh_wait(rh, request, PATIENCE_MS, &result) == RH_OK)
        say("the sum is %lld", (long long)value);
    else
        say("%s: %s", rh_status_text(result.status), result.message);
    await_cue(rh, "end");
    rh_finalize(rh, 0, NULL);
    return 0;
}
