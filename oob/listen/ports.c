/* This chooses where to listen, and one port that is free there. That is the wildcard, so that a process can
 * be called at whatever address its host has or comes to have, unless the job stays on this host or the
 * network settings leave something out. */

#include "oob/listen/state.h"

#include <errno.h>
#include <stdlib.h>

enum { ANY_PORT_TRIES = 32 };

static bool is_public(const struct oob *oob, const struct interface *interface)
{
    return interface->included && !oob->job_info->local && !address_is_loopback(&interface->address);
}

static bool takes_wildcard(const struct oob *oob)
{
    return !oob->job_info->local && !interfaces_are_restricted(oob->settings) && listening_may_be_public(oob);
}

static bool add_expected(struct oob *oob, const struct address *address, struct interfaces *expected)
{
    const struct interface *own = interfaces_find(&oob->interfaces, address);
    if (!own)
        return true;
    struct interface *items = reallocarray(expected->items, expected->count + 1, sizeof *items);
    if (!items)
        return false;
    expected->items = items;
    items[expected->count] = *own;
    items[expected->count++].address = *address;
    return true;
}

/* An address at which the others expect this process is listened on even if the settings leave it out. False
 * if memory ran out. */
static bool find_expected(struct oob *oob, struct interfaces *expected)
{
    for (size_t i = 0; oob->job_info->own && i < oob->job_info->own->count; i++) {
        const struct location *location = &oob->job_info->own->locations[i];
        struct resolved resolved = {.count = location->address.length > 0, .addresses = {location->address}};
        if (!resolved.count && !oob->job_info->local && interfaces_are_restricted(oob->settings))
            oob->platform->calls->resolve_now(oob->platform, location->host, &resolved);
        for (size_t j = 0; j < resolved.count; j++)
            if (!add_expected(oob, &resolved.addresses[j], expected))
                return false;
    }
    return true;
}

static rh_status check_key(const struct oob *oob, const struct address *address, rh_error *why)
{
    if (address_is_loopback(address) || listening_may_be_public(oob))
        return RH_OK;
    struct address bare = address_with_port(*address, 0);
    return error_set(why, RH_BAD_CONFIG, "%s: will not listen on %s " NO_KEY_ADVICE, oob->label,
                     address_format(&bare).text);
}

/* ---- Binding. These give 0 or a negated errno, and leave the address that was tried last in `at`. ---- */

static int listen_on(struct oob *oob, struct address address, const struct interface *device,
                     struct address *at)
{
    if (listening_has(oob, &address, device))
        return 0;
    struct socket *socket = NULL;
    *at = address_with_port(address, oob->listening->port);
    int error = oob->platform->calls->listen(oob->platform, at, device ? device->name : NULL, &socket);
    return error ? error : listening_add(oob, socket, device);
}

static bool needs_device(const struct address *address)
{
    return address->length == 16 && address_is_link_local(address);
}

static int listen_on_interface(struct oob *oob, const struct interface *interface, struct address *at)
{
    return listen_on(oob, interface->address, needs_device(&interface->address) ? interface : NULL, at);
}

/* Where devices share a subnet, any of them may take a call for any of their addresses, and only a socket
 * that is bound to a device answers through it. The first device's addresses are left to the routing table,
 * for callers whose answers must leave by another device than they came by. */
static int listen_by_each_device(struct oob *oob, const struct interface *own, struct address *at)
{
    bool first = true;
    for (size_t i = 0; i < oob->interfaces.count; i++) {
        const struct interface *device = &oob->interfaces.items[i];
        if (!device->included || !interface_reaches(device, &own->address))
            continue;
        if (first && device->device == own->device)
            return 0;
        first = false;
        int error = listen_on(oob, own->address, device, at);
        if (error)
            return error == -EPERM ? 0 : error;
    }
    return 0;
}

static int listen_on_interfaces(struct oob *oob, struct address *at)
{
    int error = 0;
    for (size_t i = 0; i < oob->interfaces.count && !error; i++) {
        const struct interface *interface = &oob->interfaces.items[i];
        if (!is_public(oob, interface))
            continue;
        if (!takes_wildcard(oob))
            error = listen_on_interface(oob, interface, at);
        if (!error && !needs_device(&interface->address))
            error = listen_by_each_device(oob, interface, at);
    }
    return error;
}

static int listen_on_wildcards(struct oob *oob, struct address *at)
{
    int error = listen_on(oob, (struct address){.length = 4}, NULL, at);
    if (!error)
        error = listen_on(oob, (struct address){.length = 16}, NULL, at);
    return error == -EAFNOSUPPORT ? 0 : error;
}

static int listen_on_expected(struct oob *oob, const struct interfaces *expected, struct address *at)
{
    int error = listen_on(oob, address_loopback(0), NULL, at);
    for (size_t i = 0; i < expected->count && !error; i++)
        error = listen_on_interface(oob, &expected->items[i], at);
    return error;
}

static int try_port(struct oob *oob, const struct interfaces *expected, unsigned port, struct address *at)
{
    oob->listening->port = (uint16_t)port;
    int error = takes_wildcard(oob) ? listen_on_wildcards(oob, at) : listen_on_expected(oob, expected, at);
    if (!error)
        error = listen_on_interfaces(oob, at);
    if (!error)
        error = datagrams_open_udp(oob);
    if (error)
        listening_stop(oob);
    return error;
}

/* ---- Choosing a port ---- */

/* Behind a forwarded port, the one that the others know need not be the one to listen on. */
static struct port_range ports_to_try(const struct oob *oob)
{
    struct port_range range = oob->settings->network.ports;
    if (oob->job_info->ports.first)
        return oob->job_info->ports;
    if (!oob->job_info->own || (range.first && oob->settings->network.advertise.count))
        return range;
    uint16_t port = oob->job_info->own->locations[0].address.port;
    return (struct port_range){port, port};
}

/* It goes through a range twice, since two processes that try one port at once may both fail. The root's port
 * comes last, since the root may be about to start on this host. */
static int try_range(struct oob *oob, const struct interfaces *expected, struct port_range range,
                     struct address *failed)
{
    unsigned count = range.last - range.first + 1U;
    unsigned roots = oob->job_info->root ? oob->job_info->root->locations[0].address.port : 0;
    bool spares_root = roots && roots >= range.first && roots <= range.last;
    int error = -EADDRINUSE;
    for (unsigned i = 0; error == -EADDRINUSE && i < (range.first ? 2 * count : ANY_PORT_TRIES); i++)
        if (!spares_root || range.first + i % count != roots)
            error = try_port(oob, expected, range.first + i % count, failed);
    return error == -EADDRINUSE && spares_root ? try_port(oob, expected, roots, failed) : error;
}

static rh_status bind_addresses(struct oob *oob, const struct interfaces *expected, rh_error *why)
{
    struct port_range range = ports_to_try(oob);
    struct address failed = {0};
    int error = try_range(oob, expected, range, &failed);
    if (error == -EADDRINUSE && range.first && range.last == range.first && !oob->job_info->own)
        return error_set(why, RH_LIMIT,
                         "%s: another process on this host has port %u, and each needs its own", oob->label,
                         range.first);
    if (error == -EADDRINUSE && range.last > range.first)
        return error_set(
            why, RH_LIMIT,
            "%s: the port range %u-%u is used up; network.ports needs a port for each process on a host",
            oob->label, range.first, range.last);
    if (error == -EADDRINUSE && oob->job_info->own)
        return error_set(
            why, RH_SYSTEM, "%s: cannot listen on %s: %s; another process on %s may be running as rank %u",
            oob->label, address_format(&failed).text, errno_text(-error), oob->identity.host, oob->rank);
    if (error)
        return error_set_errno(why, -error, "%s: cannot listen on %s", oob->label,
                               address_format(&failed).text);
    return RH_OK;
}

static rh_status check_keys(const struct oob *oob, const struct interfaces *expected, rh_error *why)
{
    rh_status status = RH_OK;
    for (size_t i = 0; i < expected->count && status == RH_OK; i++)
        status = check_key(oob, &expected->items[i].address, why);
    for (size_t i = 0; i < oob->interfaces.count && status == RH_OK; i++)
        if (is_public(oob, &oob->interfaces.items[i]))
            status = check_key(oob, &oob->interfaces.items[i].address, why);
    return status;
}

static rh_status listen_afresh(struct oob *oob, rh_error *why)
{
    struct interfaces expected = {0};
    rh_status status = find_expected(oob, &expected) ? check_keys(oob, &expected, why) : error_no_memory(why);
    if (status == RH_OK)
        status = bind_addresses(oob, &expected, why);
    free(expected.items);
    oob->listening->on_host = address_loopback(0);
    return status;
}

static rh_status inherit(struct oob *oob, rh_error *why)
{
    const struct settings *settings = oob->settings;
    struct socket *socket = NULL;
    int error = oob->platform->calls->inherit(oob->platform, settings->listen_fd, &socket);
    if (error)
        return settings_reject(settings, &settings->listen_fd, why,
                               "descriptor %d is no listening TCP socket (%s)", settings->listen_fd,
                               errno_text(-error));
    struct address local = socket->local;
    if (listening_add(oob, socket, NULL))
        return error_no_memory(why);
    oob->listening->on_host = address_is_wildcard(&local) ? address_loopback(0) : address_with_port(local, 0);
    if (check_key(oob, &local, why) != RH_OK)
        return RH_BAD_CONFIG;
    error = datagrams_open_udp(oob);
    return error ? error_set_errno(why, -error, "%s: cannot use UDP port %u", oob->label, local.port) : RH_OK;
}

rh_status ports_open(struct oob *oob, rh_error *why)
{
    return oob->settings->listen_fd >= 0 ? inherit(oob, why) : listen_afresh(oob, why);
}

void ports_extend(struct oob *oob)
{
    struct address at;
    int error = oob->settings->listen_fd < 0 ? listen_on_interfaces(oob, &at) : 0;
    if (error)
        log_info(oob->log, "cannot listen on %s: %s", address_format(&at).text, errno_text(-error));
}
