/* This method starts a job from a rank, a size and rank 0's address, which may also come with the join. */
#include "oob/bootstrap/bootstrap.h"

static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    if (job_info_check_place(info, why) != RH_OK)
        return RH_BAD_CONFIG;
    const char *root = env->settings->root;
    if (!root)
        return RH_OK;
    rh_status status = uri_parse(root, &info->root, why);
    if (status != RH_OK)
        return status;
    info->local = uri_is_loopback(info->root) && !info->spans_hosts;
    return info->rank == 0 ? uri_parse(root, &info->own, why) : RH_OK;
}

const struct bootstrap_method bootstrap_root = {.prepare = prepare};
