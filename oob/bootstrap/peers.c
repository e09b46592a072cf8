/* This method starts a job from `peers`, a list of every rank's address that is the same on every host. */
#include "base/error.h"
#include "oob/bootstrap/bootstrap.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* node1 and node1.example.org are one host; node1.a and node1.b are not. */
static bool same_name(const char *one, const char *other)
{
    if (strchr(one, '.') && strchr(other, '.'))
        return !strcasecmp(one, other);
    size_t length = strcspn(one, ".");
    return length == strcspn(other, ".") && !strncasecmp(one, other, length);
}

static bool is_here(const struct bootstrap_env *env, const struct location *location, bool resolve)
{
    struct platform *platform = env->platform;
    if (location->address.length)
        return interfaces_find(env->interfaces, &location->address);
    if (location_is_loopback(location) || same_name(location->host, platform->host.name))
        return true;
    struct resolved resolved = {0};
    if (resolve)
        platform->calls->resolve_now(platform, location->host, &resolved);
    for (size_t i = 0; i < resolved.count; i++)
        if (interfaces_find(env->interfaces, &resolved.addresses[i]))
            return true;
    return false;
}

static bool entry_is_here(const struct bootstrap_env *env, const struct uri *entry, bool resolve)
{
    for (size_t i = 0; i < entry->count; i++)
        if (is_here(env, &entry->locations[i], resolve))
            return true;
    return false;
}

/* Sets the rank if exactly one entry is this host. */
static rh_status find_own(const struct bootstrap_env *env, bool resolve, struct job_info *info, rh_error *why)
{
    const struct string_list *peers = &env->settings->peers;
    for (int rank = 0; rank < info->size; rank++) {
        struct uri *entry = NULL;
        rh_status status = uri_parse(peers->items[rank], &entry, why);
        if (status != RH_OK)
            return status;
        bool here = entry_is_here(env, entry, resolve);
        free(entry);
        if (here && info->rank >= 0)
            return error_set(why, RH_BAD_CONFIG,
                             "peers: both %s and %s are this host (%s); set RAILHEAD_RANK to say which",
                             peers->items[info->rank], peers->items[rank], env->platform->host.name);
        if (here)
            info->rank = rank;
    }
    return RH_OK;
}

/* A launcher may number hosts in another order than the list does, so its rank counts only where no literal
 * and no name gives it away. The resolver is asked last. */
static rh_status find_rank(const struct bootstrap_env *env, int launched_as, struct job_info *info,
                           rh_error *why)
{
    info->rank = -1;
    rh_status status = find_own(env, false, info, why);
    if (launched_as >= 0 && (status != RH_OK || info->rank < 0)) {
        info->rank = launched_as;
        return RH_OK;
    }
    if (status == RH_OK && info->rank < 0)
        status = find_own(env, true, info, why);
    if (status == RH_OK && info->rank < 0)
        return error_set(why, RH_BAD_CONFIG,
                         "peers: no entry is this host (%s); add one, or set RAILHEAD_RANK",
                         env->platform->host.name);
    return status;
}

static rh_status read_entries(const struct string_list *peers, struct job_info *info, rh_error *why)
{
    info->local = true;
    for (int rank = 0; rank < info->size; rank++) {
        struct uri *entry = NULL;
        rh_status status = uri_parse(peers->items[rank], &entry, why);
        if (status != RH_OK)
            return status;
        info->local &= uri_is_loopback(entry);
        if (rank == info->rank)
            info->own = entry;
        else
            free(entry);
    }
    return uri_parse(peers->items[0], &info->root, why);
}

static rh_status prepare(const struct bootstrap_env *env, struct job_info *info, rh_error *why)
{
    const struct string_list *peers = &env->settings->peers;
    int launched_as = !info->size || info->size == (int)peers->count ? info->rank : -1;
    info->size = (int)peers->count;
    rh_status status = env->settings->rank < 0 ? find_rank(env, launched_as, info, why) : RH_OK;
    return status == RH_OK ? read_entries(peers, info, why) : status;
}

const struct bootstrap_method bootstrap_peers = {.prepare = prepare};
