#include "oob/bootstrap/launcher.h"

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Launchers nest, and a process inherits the variables of them all. So those that are started by others come
 * first. */
static const struct sign {
    const struct bootstrap *launcher;
    const char *variables[4]; /* all of which are set */
    bool (*unless)(void);
} signs[] = {
    {&bootstrap_torchrun, {"TORCHELASTIC_RUN_ID", "RANK"}, NULL},
    {&bootstrap_pmix, {"OMPI_COMM_WORLD_RANK"}, NULL},
    {&bootstrap_pmi, {"PMI_FD", "PMI_RANK"}, pmi_is_taken},
    {&bootstrap_pmix, {"PMIX_NAMESPACE", "PMIX_RANK"}, pmix_is_out_of_reach},
    {&bootstrap_torchrun, {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}, NULL},
    {&bootstrap_slurm, {"SLURM_STEP_ID", "SLURM_STEP_NODELIST", "SLURM_PROCID"}, NULL},
    {&bootstrap_kubernetes, {"JOB_COMPLETION_INDEX"}, NULL},
};

static bool shows(const struct sign *sign)
{
    for (size_t i = 0; i < COUNT_OF(sign->variables) && sign->variables[i]; i++)
        if (!launcher_variable(sign->variables[i]))
            return false;
    return !sign->unless || !sign->unless();
}

const struct bootstrap *launcher_find(enum launcher_choice choice)
{
    static const struct bootstrap *const named[] = {
        [LAUNCHER_NONE] = NULL,
        [LAUNCHER_PMIX] = &bootstrap_pmix,
        [LAUNCHER_PMI] = &bootstrap_pmi,
        [LAUNCHER_SLURM] = &bootstrap_slurm,
        [LAUNCHER_TORCHRUN] = &bootstrap_torchrun,
        [LAUNCHER_KUBERNETES] = &bootstrap_kubernetes,
    };
    if (choice != LAUNCHER_AUTO)
        return named[choice];
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (shows(&signs[i]))
            return signs[i].launcher;
    return NULL;
}

const char *launcher_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

rh_status launcher_require(const char *name, const char **value, rh_error *why)
{
    *value = launcher_variable(name);
    if (*value)
        return RH_OK;
    error_set(why, RH_BAD_CONFIG,
              "the launcher has not set %s; RAILHEAD_LAUNCHER chooses another launcher, or none", name);
    return RH_BAD_CONFIG;
}

static rh_status read_number(const char *name, int least, int most, int *number, rh_error *why)
{
    const char *text = NULL;
    if (launcher_require(name, &text, why) != RH_OK)
        return RH_BAD_CONFIG;
    char *end = NULL;
    long value = strtol(text, &end, 10);
    if (*end || value < least || value > most)
        return error_set(why, RH_BAD_CONFIG, "%s: \"%.40s\" is not a whole number from %d to %d", name, text,
                         least, most);
    *number = (int)value;
    return RH_OK;
}

rh_status launcher_read_place(const char *rank, const char *size, struct plan *plan, rh_error *why)
{
    rh_status status = size ? read_number(size, 1, JOB_SIZE_MAX, &plan->size, why) : RH_OK;
    int limit = plan->size ? plan->size : JOB_SIZE_MAX;
    return status == RH_OK ? read_number(rank, 0, limit - 1, &plan->rank, why) : status;
}

bool launcher_has_all_here(const char *local_size, const struct plan *plan)
{
    int count = 0;
    return read_number(local_size, 1, JOB_SIZE_MAX, &count, NULL) == RH_OK && count == plan->size;
}

void launcher_name_job(const struct settings *settings, const char *identifier, struct plan *plan)
{
    if (!settings->job)
        snprintf(plan->job, sizeof plan->job, "job-%06x",
                 (unsigned)(bytes_hash(identifier, strlen(identifier)) + plan->serial) & 0xffffff);
}
