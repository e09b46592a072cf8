/* This method starts a job from torchrun's variables. MASTER_PORT is torchrun's own, and the ports next to it
 * are those that people give to a second torchrun. So it only tells one launch from another. */
#include "oob/bootstrap/launchers/derived_ports.h"
#include "oob/bootstrap/launchers/launcher.h"

static rh_status identify(struct job_info *info, rh_error *why)
{
    rh_status status = launcher_read_place("RANK", "WORLD_SIZE", info, why);
    int here = 0;
    info->spans_hosts = launcher_read_number("LOCAL_WORLD_SIZE", 1, info->size - 1, &here, NULL) == RH_OK;
    return status;
}

/* A loopback master shows only that this rank is on rank 0's host: Kubeflow tells that host "localhost", and
 * the others its name. So where nothing counts the ranks here, a job that a key protects listens for more. */
static bool is_local(const struct settings *settings, const struct job_info *info, bool master_is_loopback)
{
    if (launcher_has_all_here("LOCAL_WORLD_SIZE", info))
        return true;
    bool is_protected = settings->key && settings->security != SECURITY_NONE;
    return master_is_loopback && !info->spans_hosts && !is_protected;
}

static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    const char *host = NULL;
    const char *port = NULL;
    if (launcher_require("MASTER_ADDR", &host, why) != RH_OK ||
        launcher_require("MASTER_PORT", &port, why) != RH_OK)
        return RH_BAD_CONFIG;
    struct location master;
    bool is_loopback = location_parse(host, &master, NULL) == RH_OK && location_is_loopback(&master);
    info->local = is_local(env->settings, info, is_loopback);
    return derived_ports_prepare(env->settings, is_loopback ? "127.0.0.1" : host, "torch", port, info, why);
}

const struct bootstrap_method bootstrap_torchrun = {
    .needs_key = true, .identify = identify, .prepare = prepare};
