/* A program that has a way to reach all its processes already, such as MPI, and lends it as an all-gather. */
#include "base/cursor.h"
#include "base/error.h"
#include "oob/bootstrap/invitation.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 4 };

static rh_status make_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    const rh_group *group = surroundings->group;
    if (!group->allgather)
        return error_set(why, RH_INVALID, "rh_options.group has no allgather");
    if (group->rank < 0 || group->rank >= group->size || group->size > JOB_SIZE_MAX)
        return error_set(why, RH_INVALID, "rh_options.group: there is no rank %d in a job of size %d",
                         group->rank, group->size);
    plan->rank = group->rank;
    plan->size = group->size;
    plan->state = (void *)group;
    return RH_OK;
}

/* Replaces `bytes` with rank 0's. */
static rh_status take_first(const rh_group *group, void *bytes, size_t length, rh_error *why)
{
    void *all = calloc((size_t)group->size, length);
    if (!all)
        return error_no_memory(why);
    int failure = group->allgather(group->user, bytes, all, length);
    memcpy(bytes, all, length);
    free(all);
    return failure ? error_set(why, RH_SYSTEM, "the program's all-gather failed with %d", failure) : RH_OK;
}

/* In two rounds, so that no rank sends more than the text's own length. The deadline is the program's. */
static rh_status broadcast(struct plan *plan, nanos deadline, char **text, rh_error *why)
{
    (void)deadline;
    uint8_t prefix[LENGTH_BYTES];
    struct cursor cursor = cursor_over(prefix, sizeof prefix);
    cursor_put(&cursor, *text ? strlen(*text) : 0, LENGTH_BYTES);
    rh_status status = take_first(plan->state, prefix, sizeof prefix, why);
    if (status != RH_OK)
        return status;
    cursor = cursor_over(prefix, sizeof prefix);
    size_t length = cursor_get(&cursor, LENGTH_BYTES);
    if (!length || length > INVITATION_MAX || (*text && length != strlen(*text)))
        return error_set(why, RH_INVALID, "the program's all-gather did not put rank 0's bytes first");
    if (!*text)
        *text = calloc(1, length + 1);
    return *text ? take_first(plan->state, *text, length, why) : error_no_memory(why);
}

const struct bootstrap bootstrap_group = {.plan = make_plan, .broadcast = broadcast};
