#include "oob/bootstrap/bootstrap.h"

#include "base/error.h"
#include "oob/bootstrap/launchers/launcher.h"
#include "oob/bootstrap/root_info.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* The method that the settings choose by saying where to meet, or NULL. */
static const struct bootstrap_method *method_of(const struct settings *settings)
{
    if (settings->root)
        return &bootstrap_root;
    if (settings->peers.count)
        return &bootstrap_peers;
    return settings->shared_directory ? &bootstrap_shared_directory : NULL;
}

/* A process that is told its rank, or to run alone, was started by something nearer than any launcher. */
static const struct bootstrap_method *launcher_of(const struct bootstrap_env *env)
{
    const struct settings *settings = env->settings;
    bool told = settings->rank >= 0 || settings->size == 1;
    return env->detect_launcher && !told ? launcher_find(settings->launcher) : NULL;
}

static rh_status choose(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    static atomic_uint launched;
    if (env->group) {
        info->method = &bootstrap_allgather;
        return RH_OK;
    }
    const struct bootstrap_method *launcher = launcher_of(env);
    rh_status status = launcher ? launcher->identify(info, why) : RH_OK;
    if (status != RH_OK)
        return status;
    info->method = method_of(env->settings);
    if (!info->method && launcher && info->size != 1) {
        info->method = launcher;
        info->serial = atomic_fetch_add(&launched, 1);
    } else if (!info->method) {
        info->method = info->size > 1 || info->rank > 0 ? &bootstrap_root : &bootstrap_alone;
    }
    return RH_OK;
}

static rh_status check_outcome(const struct settings *settings, const struct job_info *info, rh_error *why)
{
    if (settings->size && settings->size != info->size)
        return settings_reject(settings, &settings->size, why, "%d is not how many were started, which is %d",
                               settings->size, info->size);
    if (info->rank >= info->size)
        return error_set(why, RH_BAD_CONFIG, "rank %d is not in a job of size %d; ranks count from 0",
                         info->rank, info->size);
    if (info->method->needs_key && !info->local && !settings->key && settings->security != SECURITY_NONE)
        return error_set(
            why, RH_BAD_CONFIG,
            "%s.%d has no key, and this way of starting cannot pass one on; run `railhead keygen "
            "--install` once, in a home directory that the hosts share, or set key_file or "
            "RAILHEAD_KEY",
            info->job, info->rank);
    return RH_OK;
}

rh_status bootstrap_prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    const struct settings *settings = env->settings;
    *info = (struct job_info){.job = "job", .rank = settings->rank, .size = settings->size};
    if (settings->job)
        text_copy(info->job, sizeof info->job, settings->job);

    rh_status status = choose(env, info, why);
    if (status == RH_OK)
        status = info->method->prepare(env, info, why);
    if (status == RH_OK)
        status = check_outcome(settings, info, why);
    return status == RH_OK && info->method->share ? root_info_prepare(env, info, why) : status;
}

rh_status bootstrap_meet(const struct bootstrap_env *env, struct job_info *info, const char *uri,
                         rh_error *why)
{
    rh_status status = uri ? RH_OK : why->status;
    if (info->method->share)
        status = root_info_pass(env, info, uri, why);
    else if (info->method->publish_uri && uri)
        status = info->method->publish_uri(info, uri, why);
    info->met = status == RH_OK;
    return status;
}

void job_info_free(struct job_info *info)
{
    if (info->state && info->method->release)
        info->method->release(info);
    if (info->key)
        explicit_bzero(info->key, strlen(info->key));
    free(info->key);
    free(info->root);
    free(info->own);
}

rh_status job_info_check_place(const struct job_info *info, rh_error *why)
{
    if (info->size == 0)
        return error_set(why, RH_BAD_CONFIG, "the job's size is not known; set RAILHEAD_SIZE");
    if (info->rank < 0)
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
