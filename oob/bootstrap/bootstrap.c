#include "oob/bootstrap/bootstrap.h"

#include "base/error.h"

#include <stdlib.h>

static const struct bootstrap *choose(const struct surroundings *surroundings)
{
    static const struct bootstrap *const ways[] = {&bootstrap_peers, &bootstrap_root};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        if (ways[i]->applies(surroundings))
            return ways[i];
    return &bootstrap_alone;
}

rh_status bootstrap_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    const struct settings *settings = surroundings->settings;
    *plan = (struct plan){.job = "job", .rank = settings->rank, .size = settings->size};
    if (settings->job)
        text_copy(plan->job, sizeof plan->job, settings->job);

    rh_status status = choose(surroundings)->plan(surroundings, plan, why);
    if (status == RH_OK && plan->rank >= plan->size)
        return error_set(why, RH_BAD_CONFIG, "rank %d is not in a job of size %d; ranks count from 0",
                         plan->rank, plan->size);
    return status;
}

void plan_free(struct plan *plan)
{
    free(plan->root);
    free(plan->own);
}

bool uri_is_loopback(const struct uri *uri)
{
    for (size_t i = 0; i < uri->count; i++)
        if (!location_is_loopback(&uri->locations[i]))
            return false;
    return true;
}
