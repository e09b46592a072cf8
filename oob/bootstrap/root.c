/* A rank, a size and the address where rank 0 listens. The address may also come later, with the join. */
#include "base/error.h"
#include "oob/bootstrap/bootstrap.h"

static bool applies(const struct surroundings *surroundings)
{
    const struct settings *settings = surroundings->settings;
    return settings->root || settings->size > 1 || settings->rank > 0;
}

static rh_status make_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    if (plan->size == 0)
        return error_set(why, RH_BAD_CONFIG, "the job's size is not known; set RAILHEAD_SIZE");
    if (plan->rank < 0)
        return error_set(why, RH_BAD_CONFIG, "this process's rank is not known; set RAILHEAD_RANK");
    const char *root = surroundings->settings->root;
    if (!root)
        return RH_OK;
    rh_status status = uri_parse(root, &plan->root, why);
    if (status != RH_OK)
        return status;
    plan->local = uri_is_loopback(plan->root);
    return plan->rank == 0 ? uri_parse(root, &plan->own, why) : RH_OK;
}

const struct bootstrap bootstrap_root = {applies, make_plan};
