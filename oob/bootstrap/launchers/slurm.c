/* This method starts a job under srun with no MPI plugin, which gives nothing but variables. */
#include "base/error.h"
#include "oob/bootstrap/launchers/derived_ports.h"
#include "oob/bootstrap/launchers/launcher.h"

#include <stdio.h>
#include <string.h>

/* Of a list such as "rack[3-4]n[07,09-12],big", that is rack3n07. Returns whether there are more. */
static bool first_host(const char *list, char host[HOST_NAME_LENGTH_MAX + 1])
{
    bool more = false;
    size_t length = 0;
    while (*list && *list != ',') {
        bool range = *list == '[';
        list += range;
        size_t count = strcspn(list, range ? "-,]" : "[,");
        size_t kept = MIN(count, HOST_NAME_LENGTH_MAX - length);
        memcpy(host + length, list, kept);
        length += kept;
        list += count;
        if (range) {
            more |= *list != ']';
            list += strcspn(list, "]");
            list += *list == ']';
        }
    }
    host[length] = '\0';
    return more || *list;
}

/* SLURM_NTASKS may be the allocation's. */
static rh_status identify(struct job_info *info, rh_error *why)
{
    const char *nodes = launcher_variable("SLURM_STEP_NODELIST");
    char host[HOST_NAME_LENGTH_MAX + 1];
    info->spans_hosts = nodes && first_host(nodes, host);
    const char *size = launcher_variable("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
    return launcher_read_place("SLURM_PROCID", size, info, why);
}

static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    const char *job = NULL;
    const char *step = NULL;
    const char *nodes = NULL;
    if (launcher_require("SLURM_JOB_ID", &job, why) != RH_OK ||
        launcher_require("SLURM_STEP_ID", &step, why) != RH_OK ||
        launcher_require("SLURM_STEP_NODELIST", &nodes, why) != RH_OK)
        return RH_BAD_CONFIG;

    char host[HOST_NAME_LENGTH_MAX + 1];
    info->local = !first_host(nodes, host);
    const char *node = launcher_variable("SLURMD_NODENAME");
    if (info->rank == 0 && node && strcmp(node, host) != 0)
        return error_set(why, RH_BAD_CONFIG,
                         "task 0 is on %.64s, but the others look for it on the step's first node, %s; use "
                         "srun --mpi=pmi2, or set RAILHEAD_ROOT",
                         node, host);
    char launch[JOB_NAME_MAX];
    snprintf(launch, sizeof launch, "%s-%s", job, step);
    return derived_ports_prepare(env->settings, host, "slurm", launch, info, why);
}

const struct bootstrap_method bootstrap_slurm = {.needs_key = true, .identify = identify, .prepare = prepare};
