/* This method makes the process rank 0 of 1, unless it seems to have been meant as one of several. */
#include "base/error.h"
#include "oob/bootstrap/launchers/launcher.h"

#include <stdio.h>
#include <stdlib.h>

/* What launchers set, and the least value that implies other ranks. */
static const struct {
    const char *variable;
    long least;
    bool is_loose; /* it may come without the variables by which its launcher is found */
} signs[] = {
    {"OMPI_COMM_WORLD_SIZE", 2, false},
    {"PMI_SIZE", 2, false},
    {"PMI_ID", 0, true},
    {"PMIX_RANK", 1, false},
    {"SLURM_NTASKS", 2, false},
    {"SLURM_PROCID", 1, false},
    {"WORLD_SIZE", 2, true},
};

/* A launcher that has started one process overrules the signs that it was weighed against or has
 * inherited. */
static rh_status check_for_other_ranks(bool launched, rh_error *why)
{
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        const char *value = getenv(signs[i].variable);
        if (!value || !*value || strtol(value, NULL, 10) < signs[i].least)
            continue;
        if (!launched || (signs[i].is_loose && !launcher_is_newer_than(signs[i].variable)))
            return error_set(
                why, RH_BAD_CONFIG,
                "%s=%.20s says that this process is one of several, but nothing says where they "
                "meet; start it with a launcher such as srun, or set RAILHEAD_ROOT=host:port, RAILHEAD_RANK, "
                "RAILHEAD_SIZE and RAILHEAD_KEY, or RAILHEAD_SIZE=1 to run alone",
                signs[i].variable, value);
    }
    return RH_OK;
}

static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    const struct settings *settings = env->settings;
    bool detecting = env->detect_launcher && settings->launcher == LAUNCHER_AUTO;
    bool launched = info->size == 1;
    bool told = settings->size == 1;
    if (detecting && !told && check_for_other_ranks(launched, why) != RH_OK)
        return RH_BAD_CONFIG;
    info->rank = 0;
    info->size = 1;
    info->local = !settings->key && settings->security != SECURITY_NONE;
    if (settings->job)
        return RH_OK;

    uint64_t unique = 0;
    int error = env->platform->calls->random(env->platform, &unique, sizeof unique);
    if (error)
        return error_set_errno(why, -error, "cannot make up a name");
    snprintf(info->job, sizeof info->job, "solo-%012llx", (unsigned long long)(unique >> 16));
    return RH_OK;
}

const struct bootstrap_method bootstrap_alone = {.prepare = prepare};
