#include "cli/run/job/plan.h"

#include <stdlib.h>

void plan_add_agents(struct run_plan *plan, struct layout_run run)
{
    if (plan->layout_count && plan->layout[plan->layout_count - 1].ranks == run.ranks) {
        plan->layout[plan->layout_count - 1].agents += run.agents;
        return;
    }
    plan->layout =
        command_require_memory(reallocarray(plan->layout, (size_t)plan->layout_count + 1, sizeof run));
    plan->layout[plan->layout_count++] = run;
}
