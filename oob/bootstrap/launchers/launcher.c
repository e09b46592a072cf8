#include "oob/bootstrap/launchers/launcher.h"

#include "base/error.h"
#include "base/hash.h"
#include "config/location.h"
#include "config/types/type.h"
#include "oob/bootstrap/launchers/inheritance.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SLURM_PMIX "slurm.pmix."

/* ---- Slurm ---- */

/* A step overwrites only the variables of its own plugin, so those of another plugin may be an outer step's.
 * `name` is JOB.STEP. The parts of a heterogeneous job have numbers of their own. */
static bool names_another_step(const char *name)
{
    const char *job = launcher_variable("SLURM_JOB_ID");
    const char *step = launcher_variable("SLURM_STEP_ID");
    char *end = NULL;
    unsigned long named_job = strtoul(name, &end, 10);
    if (!job || *end != '.')
        return false;
    if (named_job != strtoul(job, NULL, 10) && !launcher_variable("SLURM_HET_SIZE"))
        return true;
    return step && strtoul(end + 1, NULL, 10) != strtoul(step, NULL, 10);
}

/* These give the step that the channel belongs to, or NULL if it is not Slurm's. */
static const char *step_of_pmi(void)
{
    return launcher_variable("MPI_LOCALNRANKS") ? NULL : launcher_variable("PMI_JOBID");
}

static const char *step_of_pmix(void)
{
    const char *space = launcher_variable("PMIX_NAMESPACE");
    return space && !strncmp(space, SLURM_PMIX, strlen(SLURM_PMIX)) ? space + strlen(SLURM_PMIX) : NULL;
}

static bool pmi_is_unfit(void)
{
    return (step_of_pmi() && names_another_step(step_of_pmi())) || pmi_is_taken();
}

static bool pmix_is_unfit(void)
{
    return (step_of_pmix() && names_another_step(step_of_pmix())) || pmix_is_out_of_reach();
}

/* ---- Which launcher is the nearest ---- */

/* Launchers nest, and a process inherits the variables of them all. So those that are usually started by
 * others come first. */
static const struct sign {
    const struct bootstrap_method *launcher;
    size_t needed;            /* so many of the variables must be set */
    const char *variables[6]; /* which together tell one launch from another */
    bool (*unless)(void);
    bool is_borrowed; /* scripts also set these, to tell a program the place that another launcher gave it */
} signs[] = {
    {&bootstrap_torchrun, 2, .variables = {"TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE", "MASTER_PORT"}},
    {&bootstrap_pmix, 1, .variables = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"}},
    {&bootstrap_pmi, 2, .variables = {"PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_JOBID"}, .unless = pmi_is_unfit},
    {&bootstrap_pmix, 2, .variables = {"PMIX_NAMESPACE", "PMIX_RANK"}, .unless = pmix_is_unfit},
    {&bootstrap_torchrun, 4, .variables = {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"},
     .is_borrowed = true},
    {&bootstrap_slurm, 3,
     .variables = {"SLURM_STEP_ID", "SLURM_STEP_NODELIST", "SLURM_PROCID", "SLURM_JOB_ID"}},
    {&bootstrap_kubernetes, 1, .variables = {"JOB_COMPLETION_INDEX"}, .is_borrowed = true},
};

static bool shows(const struct sign *sign)
{
    for (size_t i = 0; i < sign->needed; i++)
        if (!launcher_variable(sign->variables[i]))
            return false;
    return !sign->unless || !sign->unless();
}

/* Zero if the variables do not tell. */
static int size_of(const struct sign *sign)
{
    struct job_info info = {0};
    sign->launcher->identify(&info, NULL);
    return info.size;
}

/* A launch of one gives way to a launch of several, unless it was made inside that. The launchers around
 * `railhead run` do not count. */
static const struct sign *nearest_sign(void)
{
    const struct sign *nearest = NULL;
    for (const struct sign *sign = signs; sign < signs + COUNT_OF(signs); sign++) {
        if (!shows(sign) || inheritance_has_noted(sign->variables))
            continue;
        if (!nearest || (size_of(nearest) == 1 && size_of(sign) > 1 &&
                         !inheritance_has_order(sign->variables, nearest->variables)))
            nearest = sign;
    }
    return nearest;
}

const struct bootstrap_method *launcher_find(enum launcher_choice choice)
{
    static const struct bootstrap_method *const named[] = {
        [LAUNCHER_NONE] = NULL,
        [LAUNCHER_PMIX] = &bootstrap_pmix,
        [LAUNCHER_PMI] = &bootstrap_pmi,
        [LAUNCHER_SLURM] = &bootstrap_slurm,
        [LAUNCHER_TORCHRUN] = &bootstrap_torchrun,
        [LAUNCHER_KUBERNETES] = &bootstrap_kubernetes,
    };
    if (choice != LAUNCHER_AUTO)
        return named[choice];
    const struct sign *sign = nearest_sign();
    return sign ? sign->launcher : NULL;
}

bool launcher_is_newer_than(const char *variable)
{
    const struct sign *sign = nearest_sign();
    return sign && inheritance_has_order((const char *[]){variable, NULL}, sign->variables);
}

/* ---- Inside a rank of `railhead run` ---- */

/* A step of one task only puts a rank somewhere. */
static bool starts_a_job(const struct sign *sign, int outer_size)
{
    if (sign->is_borrowed)
        return outer_size == 1 && size_of(sign) > 1;
    bool is_step = sign->launcher == &bootstrap_slurm ||
                   (sign->launcher == &bootstrap_pmi && step_of_pmi()) ||
                   (sign->launcher == &bootstrap_pmix && step_of_pmix());
    return !is_step || size_of(sign) > 1;
}

static bool is_inherited(const struct settings *settings, const char *name)
{
    const struct source_location *origin = location_get(settings, setting_find(name), LOCATION_WHOLE);
    return origin->layer == LAYER_ENVIRONMENT &&
           inheritance_has_noted((const char *[]){origin->source, NULL});
}

void launcher_leave_outer_job(struct settings *settings)
{
    static const char *const names[] = {"job", "rank", "size", "root", "listen_fd"};
    const struct sign *sign = inheritance_is_noted() ? nearest_sign() : NULL;
    if (!sign || settings->launcher == LAUNCHER_NONE || !starts_a_job(sign, settings->size))
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (is_inherited(settings, names[i]))
            type_clear(setting_find(names[i]), setting_field(setting_find(names[i]), settings));
    /* The launcher may not pass the outer job's key to other hosts, so it serves only where none can be
     * made. */
    settings->key_is_installed |= is_inherited(settings, settings->key_file ? "key_file" : "key");
}

/* ---- What the launchers' files share ---- */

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

rh_status launcher_read_number(const char *name, int least, int most, int *number, rh_error *why)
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

rh_status launcher_read_place(const char *rank, const char *size, struct job_info *info, rh_error *why)
{
    rh_status status = size ? launcher_read_number(size, 1, JOB_SIZE_MAX, &info->size, why) : RH_OK;
    int limit = info->size ? info->size : JOB_SIZE_MAX;
    return status == RH_OK ? launcher_read_number(rank, 0, limit - 1, &info->rank, why) : status;
}

bool launcher_has_all_here(const char *local_size, const struct job_info *info)
{
    int count = 0;
    return launcher_read_number(local_size, 1, JOB_SIZE_MAX, &count, NULL) == RH_OK && count == info->size;
}

void launcher_name_job(const struct settings *settings, const char *identifier, struct job_info *info)
{
    if (!settings->job)
        snprintf(info->job, sizeof info->job, "job-%06x",
                 (unsigned)(bytes_hash(identifier, strlen(identifier)) + info->serial) & 0xffffff);
}
