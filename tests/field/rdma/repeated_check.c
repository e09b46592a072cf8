/* Makes `railhead check` repeat its exchanges until the cue "stop", so that it outlasts a script's faults
 * however slow the machine is. */
#include "../ranks/rank.h"
#include "cli/check/schedule.h"

__typeof__(schedule_run) __real_schedule_run, __wrap_schedule_run;

/* Between the fences, all ranks see the same cue. */
static bool is_last(rh_context *rh)
{
    fence(rh);
    if (rh_rank(rh) == 0 && cued("stop"))
        cue("last");
    fence(rh);
    return cued("last");
}

void __wrap_schedule_run(struct checker *checker, nanos deadline)
{
    do
        __real_schedule_run(checker, deadline);
    while (!is_last(checker->rh));
}
