/* All ranks run allreduces, and one kills itself. The lowest survivor prints the milliseconds from the kill
 * until its next allreduce has succeeded.
 *
 *   railhead run -n 4 --keep-going bench_recovery VICTIM */
#include "base/clock.h"

#include <err.h>
#include <railhead.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS_BEFORE = 1000 };

static rh_context *rh;

static rh_status finish(rh_status started, rh_request *const *request)
{
    return started == RH_OK ? rh_wait(rh, *request, RH_FOREVER, NULL) : started;
}

static rh_status latest(rh_team *team, nanos *time)
{
    rh_request *request;
    return finish(rh_allreduce(rh, team, time, time, 1, RH_INT64, RH_MAX, NULL, &request), &request);
}

int main(int argc, char **argv)
{
    rh_error why;
    rh_team *team;
    if (argc != 2)
        errx(2, "usage: bench_recovery VICTIM");
    if (rh_init(NULL, &rh, &why) != RH_OK || rh_team_of_job(rh, &team) != RH_OK)
        errx(1, "%s", why.message);

    /* The last allreduce that succeeds tells the survivors when the victim entered it. */
    nanos killed = 0;
    for (int round = 1;; round++) {
        nanos now = clock_now();
        if (latest(team, &now) != RH_OK)
            break;
        killed = now;
        if (round == ROUNDS_BEFORE && rh_rank(rh) == strtol(argv[1], NULL, 10))
            raise(SIGKILL);
    }
    rh_request *request;
    if (finish(rh_team_shrink(rh, team, &team, NULL, &request), &request) != RH_OK ||
        latest(team, &killed) != RH_OK)
        errx(1, "the survivors could not go on");
    if (rh_team_rank(rh, team) == 0)
        printf("{\"value\": %.3f}\n", (double)(clock_now() - killed) / MILLISECOND);
    rh_finalize(rh, RH_FOREVER, NULL);
    return 0;
}
