#include "oob/settings_check.h"

#include "base/error.h"
#include "config/files/key_file.h"
#include "config/types/suggest.h"
#include "oob/naming/card.h"
#include "oob/naming/uri.h"
#include "oob/oob.h"

#include <stdlib.h>
#include <string.h>

static rh_status check_uri(const struct settings *settings, char *const *text, size_t rank, rh_error *why)
{
    struct uri *uri = NULL;
    rh_error wrong;
    rh_status status = uri_parse(*text, &uri, &wrong);
    if (status == RH_OK && *uri->job &&
        (uri->rank != rank || (settings->job && strcmp(uri->job, settings->job) != 0)))
        status = error_set(&wrong, RH_INVALID, "this is the place of %s.%zu, but the URI names %s.%u",
                           settings->job ? settings->job : uri->job, rank, uri->job, uri->rank);
    free(uri);
    if (status == RH_NO_MEMORY)
        return error_no_memory(why);
    return status == RH_OK ? RH_OK : settings_reject(settings, text, why, "%s", wrong.message);
}

static rh_status check_server(const struct settings *settings, rh_error *why)
{
    const struct string_list *servers = &settings->server;
    if (servers->count > SERVERS_MAX)
        return settings_reject(settings, servers, why, "at most %d servers may be listed", SERVERS_MAX);
    for (size_t i = 0; i < servers->count; i++) {
        struct uri *uri = NULL;
        rh_error wrong;
        rh_status status = uri_parse(servers->items[i], &uri, &wrong);
        free(uri);
        if (status != RH_OK)
            return settings_reject(settings, &servers->items[i], why, "%s", wrong.message);
    }
    struct address address;
    if (settings->metrics.address && !address_parse(settings->metrics.address, &address))
        return settings_reject(settings, &settings->metrics.address, why, "\"%s\" is not an IP address",
                               settings->metrics.address);
    return RH_OK;
}

static rh_status check_peers(const struct settings *settings, rh_error *why)
{
    const struct string_list *peers = &settings->peers;
    if (peers->count && settings->size && (size_t)settings->size != peers->count)
        return settings_reject(settings, &settings->size, why, "%d is not the number of peers, which is %zu",
                               settings->size, peers->count);
    if (peers->count && settings->rank >= 0 && (size_t)settings->rank >= peers->count)
        return settings_reject(settings, &settings->rank, why,
                               "there is no rank %d among %zu peers; ranks count from 0", settings->rank,
                               peers->count);
    if (settings->membership == MEMBERSHIP_OPEN && (!peers->count || settings->root))
        return settings_reject(settings, &settings->membership, why,
                               "an open job needs `peers`, and has no `root`");
    rh_status status = RH_OK;
    for (size_t rank = 0; rank < peers->count && status == RH_OK; rank++)
        status = check_uri(settings, &peers->items[rank], rank, why);
    return status;
}

static rh_status check_advertised(const struct settings *settings, rh_error *why)
{
    const struct string_list *advertise = &settings->network.advertise;
    for (size_t i = 0; i < advertise->count; i++) {
        struct location location;
        rh_error wrong;
        if (i == ADVERTISED_MAX)
            return settings_reject(settings, &advertise->items[i], why,
                                   "at most %d addresses can be advertised", ADVERTISED_MAX);
        if (location_parse(advertise->items[i], &location, &wrong) != RH_OK)
            return settings_reject(settings, &advertise->items[i], why, "%s", wrong.message);
    }
    return RH_OK;
}

static void suggest(const struct interfaces *interfaces, const char *typed, rh_error *why)
{
    const char *nearest = NULL;
    for (size_t i = 0; i < interfaces->count; i++) {
        const char *name = interfaces->items[i].name;
        if (strcmp(typed, name) != 0 && suggest_is_close(typed, name) &&
            (!nearest || suggest_distance(typed, name) < suggest_distance(typed, nearest)))
            nearest = name;
    }
    if (nearest)
        error_append(why, "; did you mean %s?", nearest);
}

static bool names_nothing(const struct interfaces *interfaces, const char *pattern)
{
    struct address address;
    if (strpbrk(pattern, "*?[/") || address_parse(pattern, &address))
        return false;
    for (size_t i = 0; i < interfaces->count; i++)
        if (!strcmp(interfaces->items[i].name, pattern))
            return false;
    return true;
}

static rh_status check_included(const struct settings *settings, const struct interfaces *interfaces,
                                rh_error *why)
{
    const struct string_list *include = &settings->network.include;
    for (size_t i = 0; i < interfaces->count; i++)
        if (interfaces->items[i].included)
            return RH_OK;
    if (!include->count)
        return RH_OK;
    settings_reject(settings, &include->items[0], why, "\"%s\" matches no usable interface%s",
                    include->items[0], include->count > 1 ? ", nor does any other entry" : "");
    suggest(interfaces, include->items[0], why);
    error_append(why, "\n  this host has:");
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct interface *interface = &interfaces->items[i];
        error_append(why, "\n  %-8s %s/%u (%s)", interface->name, address_format(&interface->address).text,
                     interface->prefix, interface->reason);
    }
    return RH_BAD_CONFIG;
}

/* Only a warning, since one file may serve hosts whose devices differ. */
static void warn_of_absent(const struct settings *settings, const struct string_list *patterns,
                           const struct interfaces *interfaces, const struct logger *log)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (!names_nothing(interfaces, patterns->items[i]))
            continue;
        rh_error why;
        settings_reject(settings, &patterns->items[i], &why,
                        "this host has no interface \"%s\" with an address", patterns->items[i]);
        suggest(interfaces, patterns->items[i], &why);
        log_warn(log, "%s", why.message);
    }
}

static rh_status check_addresses(const struct settings *settings, rh_error *why)
{
    rh_status status = settings->root ? check_uri(settings, &settings->root, 0, why) : RH_OK;
    if (status == RH_OK)
        status = check_peers(settings, why);
    if (status == RH_OK)
        status = check_server(settings, why);
    return status == RH_OK ? check_advertised(settings, why) : status;
}

rh_status check_settings(const struct settings *settings, const struct interfaces *interfaces,
                         const struct logger *log, rh_error *why)
{
    rh_status status = check_addresses(settings, why);
    if (status == RH_OK)
        status = check_included(settings, interfaces, why);
    if (status != RH_OK)
        return status;
    keys_warn_if_exposed(settings->key_file, log);
    warn_of_absent(settings, &settings->network.include, interfaces, log);
    warn_of_absent(settings, &settings->network.prefer, interfaces, log);
    warn_of_absent(settings, &settings->network.standby, interfaces, log);
    return RH_OK;
}

/* A file is often checked on a host that is not on the job's subnet. A device's name may be a slip
 * anywhere. */
static bool may_be_for_other_hosts(const struct settings *settings, const struct interfaces *interfaces)
{
    for (size_t i = 0; i < settings->network.include.count; i++)
        if (names_nothing(interfaces, settings->network.include.items[i]))
            return false;
    return check_addresses(settings, NULL) == RH_OK;
}

rh_status oob_check_settings(const struct settings *settings, const struct logger *log, rh_error *why)
{
    struct interfaces interfaces;
    int error = interfaces_list(&interfaces);
    if (error)
        return error_set_errno(why, -error, "cannot list this host's interfaces");
    interfaces_choose(&interfaces, settings);
    rh_error found;
    rh_status status = check_settings(settings, &interfaces, log, &found);
    bool excused = status != RH_OK && may_be_for_other_hosts(settings, &interfaces);
    free(interfaces.items);
    if (excused)
        log_warn(log, "%s", found.message);
    return status == RH_OK || excused ? RH_OK : error_set(why, status, "%s", found.message);
}
