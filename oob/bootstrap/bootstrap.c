#include "oob/bootstrap/bootstrap.h"

#include "base/error.h"
#include "oob/bootstrap/launchers/launcher.h"
#include "oob/bootstrap/root_info.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* The way that the settings choose by saying where to meet, or NULL. */
static const struct bootstrap *way_of(const struct settings *settings)
{
    if (settings->root)
        return &bootstrap_root;
    if (settings->peers.count)
        return &bootstrap_peers;
    return settings->shared_directory ? &bootstrap_directory : NULL;
}

/* A process that is told its rank, or to run alone, was started by something nearer than any launcher. */
static const struct bootstrap *launcher_of(const struct surroundings *surroundings)
{
    const struct settings *settings = surroundings->settings;
    bool told = settings->rank >= 0 || settings->size == 1;
    return surroundings->detect_launcher && !told ? launcher_find(settings->launcher) : NULL;
}

static rh_status choose(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    static atomic_uint launched;
    if (surroundings->group) {
        plan->way = &bootstrap_group;
        return RH_OK;
    }
    const struct bootstrap *launcher = launcher_of(surroundings);
    rh_status status = launcher ? launcher->identify(plan, why) : RH_OK;
    if (status != RH_OK)
        return status;
    plan->way = way_of(surroundings->settings);
    if (!plan->way && launcher && plan->size != 1) {
        plan->way = launcher;
        plan->serial = atomic_fetch_add(&launched, 1);
    } else if (!plan->way) {
        plan->way = plan->size > 1 || plan->rank > 0 ? &bootstrap_root : &bootstrap_alone;
    }
    return RH_OK;
}

static rh_status check_outcome(const struct settings *settings, const struct plan *plan, rh_error *why)
{
    if (settings->size && settings->size != plan->size)
        return settings_reject(settings, &settings->size, why, "%d is not how many were started, which is %d",
                               settings->size, plan->size);
    if (plan->rank >= plan->size)
        return error_set(why, RH_BAD_CONFIG, "rank %d is not in a job of size %d; ranks count from 0",
                         plan->rank, plan->size);
    if (plan->way->needs_key && !plan->local && !settings->key && settings->security != SECURITY_NONE)
        return error_set(
            why, RH_BAD_CONFIG,
            "%s.%d has no key, and this way of starting cannot pass one on; run `railhead keygen "
            "--install` once, in a home directory that the hosts share, or set key_file or "
            "RAILHEAD_KEY",
            plan->job, plan->rank);
    return RH_OK;
}

rh_status bootstrap_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    const struct settings *settings = surroundings->settings;
    *plan = (struct plan){.job = "job", .rank = settings->rank, .size = settings->size};
    if (settings->job)
        text_copy(plan->job, sizeof plan->job, settings->job);

    rh_status status = choose(surroundings, plan, why);
    if (status == RH_OK)
        status = plan->way->plan(surroundings, plan, why);
    if (status == RH_OK)
        status = check_outcome(settings, plan, why);
    return status == RH_OK && plan->way->share ? invitation_prepare(surroundings, plan, why) : status;
}

rh_status bootstrap_meet(const struct surroundings *surroundings, struct plan *plan, const char *uri,
                         rh_error *why)
{
    rh_status status = uri ? RH_OK : why->status;
    if (plan->way->share)
        status = invitation_pass(surroundings, plan, uri, why);
    else if (plan->way->post && uri)
        status = plan->way->post(plan, uri, why);
    plan->met = status == RH_OK;
    return status;
}

void plan_free(struct plan *plan)
{
    if (plan->state && plan->way->release)
        plan->way->release(plan);
    if (plan->key)
        explicit_bzero(plan->key, strlen(plan->key));
    free(plan->key);
    free(plan->root);
    free(plan->own);
}

rh_status plan_check_place(const struct plan *plan, rh_error *why)
{
    if (plan->size == 0)
        return error_set(why, RH_BAD_CONFIG, "the job's size is not known; set RAILHEAD_SIZE");
    if (plan->rank < 0)
        return error_set(why, RH_BAD_CONFIG, "this process's rank is not known; set RAILHEAD_RANK");
    return RH_OK;
}

bool uri_is_loopback(const struct uri *uri)
{
    for (size_t i = 0; i < uri->count; i++)
        if (!location_is_loopback(&uri->locations[i]))
            return false;
    return uri->count > 0;
}
