/* A rank, a size and the address where rank 0 listens. The address may also come later, with the join. */
#include "oob/bootstrap/bootstrap.h"

static rh_status make_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    if (plan_check_place(plan, why) != RH_OK)
        return RH_BAD_CONFIG;
    const char *root = surroundings->settings->root;
    if (!root)
        return RH_OK;
    rh_status status = uri_parse(root, &plan->root, why);
    if (status != RH_OK)
        return status;
    plan->local = uri_is_loopback(plan->root) && !plan->spans_hosts;
    return plan->rank == 0 ? uri_parse(root, &plan->own, why) : RH_OK;
}

const struct bootstrap bootstrap_root = {.plan = make_plan};
