/* Rank 0 of 1, but only if nothing suggests that this process was meant to be one of several. */
#include "base/error.h"
#include "oob/bootstrap/bootstrap.h"

#include <stdio.h>
#include <stdlib.h>

/* What launchers set, and the least value that speaks of company. */
static const struct {
    const char *variable;
    long least;
} signs[] = {
    {"OMPI_COMM_WORLD_SIZE", 2}, {"PMI_SIZE", 2},     {"PMI_ID", 0},     {"PMIX_RANK", 1},
    {"SLURM_NTASKS", 2},         {"SLURM_PROCID", 1}, {"WORLD_SIZE", 2},
};

static rh_status check_for_company(rh_error *why)
{
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        const char *value = getenv(signs[i].variable);
        if (value && *value && strtol(value, NULL, 10) >= signs[i].least)
            return error_set(
                why, RH_BAD_CONFIG,
                "%s=%.20s says that this process is one of several, but nothing says where they "
                "meet; start it with a launcher such as srun, or set RAILHEAD_ROOT=host:port, RAILHEAD_RANK, "
                "RAILHEAD_SIZE and RAILHEAD_KEY, or RAILHEAD_SIZE=1 to run alone",
                signs[i].variable, value);
    }
    return RH_OK;
}

static rh_status make_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    const struct settings *settings = surroundings->settings;
    bool detecting = surroundings->detect_launcher && settings->launcher == LAUNCHER_AUTO;
    if (detecting && plan->size == 0 && check_for_company(why) != RH_OK)
        return RH_BAD_CONFIG;
    plan->rank = 0;
    plan->size = 1;
    plan->local = !settings->key && settings->security != SECURITY_NONE;
    if (settings->job)
        return RH_OK;

    uint64_t unique = 0;
    int error = surroundings->platform->calls->random(surroundings->platform, &unique, sizeof unique);
    if (error)
        return error_set_errno(why, -error, "cannot make up a name");
    snprintf(plan->job, sizeof plan->job, "solo-%012llx", (unsigned long long)(unique >> 16));
    return RH_OK;
}

const struct bootstrap bootstrap_alone = {.plan = make_plan};
