/* This method starts a job by an all-gather that the program lends, such as MPI's (rh_options.group). */
#include "base/error.h"
#include "oob/bootstrap/bootstrap.h"

#include <stdlib.h>
#include <string.h>

static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    const rh_group *group = env->group;
    if (!group->allgather)
        return error_set(why, RH_INVALID, "rh_options.group has no allgather");
    if (group->rank < 0 || group->rank >= group->size || group->size > JOB_SIZE_MAX)
        return error_set(why, RH_INVALID, "rh_options.group: there is no rank %d in a job of size %d",
                         group->rank, group->size);
    info->rank = group->rank;
    info->size = group->size;
    info->state = (void *)group;
    return RH_OK;
}

/* The deadline is the program's. */
static rh_status share(struct job_info *info, struct round *round, const void *bytes, size_t length,
                       rh_error *why)
{
    const rh_group *group = info->state;
    uint8_t *all = round->gathered = calloc((size_t)group->size + 1, round->capacity);
    if (!all)
        return error_no_memory(why);
    uint8_t *padded = memcpy(all + (size_t)group->size * round->capacity, bytes, length);
    int failure = group->allgather(group->user, padded, all, round->capacity);
    return failure ? error_set(why, RH_SYSTEM, "the program's all-gather failed with %d", failure) : RH_OK;
}

static rh_status fetch(struct job_info *info, const struct round *round, int rank, void *bytes, size_t length,
                       rh_error *why)
{
    (void)info;
    (void)why;
    memcpy(bytes, (const uint8_t *)round->gathered + (size_t)rank * round->capacity, length);
    return RH_OK;
}

const struct bootstrap_method bootstrap_allgather = {.prepare = prepare, .share = share, .fetch = fetch};
