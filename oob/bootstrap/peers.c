/* One list of every rank's address, the same on every host. */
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

static bool is_here(const struct surroundings *surroundings, const struct location *location, bool resolve)
{
    struct platform *platform = surroundings->platform;
    if (location->address.length)
        return interfaces_find(surroundings->interfaces, &location->address);
    if (location_is_loopback(location) || same_name(location->host, platform->host.name))
        return true;
    struct resolved resolved = {0};
    if (resolve)
        platform->calls->resolve_now(platform, location->host, &resolved);
    for (size_t i = 0; i < resolved.count; i++)
        if (interfaces_find(surroundings->interfaces, &resolved.addresses[i]))
            return true;
    return false;
}

static bool entry_is_here(const struct surroundings *surroundings, const struct uri *entry, bool resolve)
{
    for (size_t i = 0; i < entry->count; i++)
        if (is_here(surroundings, &entry->locations[i], resolve))
            return true;
    return false;
}

/* Sets the rank if exactly one entry is this host. */
static rh_status find_own(const struct surroundings *surroundings, bool resolve, struct plan *plan,
                          rh_error *why)
{
    const struct string_list *peers = &surroundings->settings->peers;
    for (int rank = 0; rank < plan->size; rank++) {
        struct uri *entry = NULL;
        rh_status status = uri_parse(peers->items[rank], &entry, why);
        if (status != RH_OK)
            return status;
        bool here = entry_is_here(surroundings, entry, resolve);
        free(entry);
        if (here && plan->rank >= 0)
            return error_set(why, RH_BAD_CONFIG,
                             "peers: both %s and %s are this host (%s); set RAILHEAD_RANK to say which",
                             peers->items[plan->rank], peers->items[rank], surroundings->platform->host.name);
        if (here)
            plan->rank = rank;
    }
    return RH_OK;
}

/* A launcher may number hosts in another order than the list does, so its rank counts only where no literal
 * and no name gives it away. The resolver is asked last. */
static rh_status find_rank(const struct surroundings *surroundings, int launched_as, struct plan *plan,
                           rh_error *why)
{
    plan->rank = -1;
    rh_status status = find_own(surroundings, false, plan, why);
    if (launched_as >= 0 && (status != RH_OK || plan->rank < 0)) {
        plan->rank = launched_as;
        return RH_OK;
    }
    if (status == RH_OK && plan->rank < 0)
        status = find_own(surroundings, true, plan, why);
    if (status == RH_OK && plan->rank < 0)
        return error_set(why, RH_BAD_CONFIG,
                         "peers: no entry is this host (%s); add one, or set RAILHEAD_RANK",
                         surroundings->platform->host.name);
    return status;
}

static rh_status read_entries(const struct string_list *peers, struct plan *plan, rh_error *why)
{
    plan->local = true;
    for (int rank = 0; rank < plan->size; rank++) {
        struct uri *entry = NULL;
        rh_status status = uri_parse(peers->items[rank], &entry, why);
        if (status != RH_OK)
            return status;
        plan->local &= uri_is_loopback(entry);
        if (rank == plan->rank)
            plan->own = entry;
        else
            free(entry);
    }
    return uri_parse(peers->items[0], &plan->root, why);
}

static rh_status make_plan(const struct surroundings *surroundings, struct plan *plan, rh_error *why)
{
    const struct string_list *peers = &surroundings->settings->peers;
    int launched_as = !plan->size || plan->size == (int)peers->count ? plan->rank : -1;
    plan->size = (int)peers->count;
    rh_status status =
        surroundings->settings->rank < 0 ? find_rank(surroundings, launched_as, plan, why) : RH_OK;
    return status == RH_OK ? read_entries(peers, plan, why) : status;
}

const struct bootstrap bootstrap_peers = {.plan = make_plan};
