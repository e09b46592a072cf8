#include "oob/ports.h"

#include "oob/state.h"

#include <errno.h>

enum { ANY_PORT_TRIES = 32 };

/* ---- Choosing addresses ---- */

static void add_address(struct oob *oob, struct addresses *addresses, const struct address *address)
{
    for (size_t i = 0; i < addresses->count; i++)
        if (address_same(&addresses->items[i], address))
            return;
    if (addresses->count < ADDRESSES_MAX)
        addresses->items[addresses->count++] = address_with_port(*address, 0);
    else
        log_info(oob->log, "not listening on %s: %d addresses are enough; network.include chooses which",
                 address_format(address).text, ADDRESSES_MAX);
}

/* The address at which the others expect this process is listened on even if the settings leave it out. */
static void add_expected(struct oob *oob, struct addresses *addresses, const struct location *location)
{
    const struct settings *settings = oob->settings;
    struct resolved resolved = {.count = location->address.length ? 1 : 0, .addresses = {location->address}};
    if (!resolved.count && !oob->plan.local &&
        (settings->network.include.count || settings->network.exclude.count))
        oob->platform->calls->resolve_now(oob->platform, location->host, &resolved);
    for (size_t i = 0; i < resolved.count; i++)
        if (interfaces_find(&oob->interfaces, &resolved.addresses[i]))
            add_address(oob, addresses, &resolved.addresses[i]);
}

static void choose_addresses(struct oob *oob, struct addresses *addresses)
{
    addresses->items[0] = address_loopback(0);
    addresses->count = 1;
    for (size_t i = 0; oob->plan.own && i < oob->plan.own->count; i++)
        add_expected(oob, addresses, &oob->plan.own->locations[i]);
    for (size_t i = 0; !oob->plan.local && i < oob->interfaces.count; i++) {
        const struct interface *interface = &oob->interfaces.items[i];
        if (interface->included && !address_is_loopback(&interface->address))
            add_address(oob, addresses, &interface->address);
    }
}

static rh_status check_key(const struct oob *oob, const struct address *address, rh_error *why)
{
    if (address_is_loopback(address) || listening_may_be_public(oob))
        return RH_OK;
    return error_set(why, RH_BAD_CONFIG, "%s: will not listen on %s " NO_KEY_ADVICE, oob->label,
                     address_format(address).text);
}

/* ---- Binding ---- */

static int listen_on(struct oob *oob, struct address address, const struct interface *device)
{
    struct socket *socket = NULL;
    address.port = oob->listening.port;
    int error = oob->platform->calls->listen(oob->platform, &address, device ? device->name : NULL, &socket);
    return error ? error : listening_add(oob, socket, device);
}

/* The included devices on the address's subnet, each once. */
static size_t devices_reaching(const struct oob *oob, const struct address *address,
                               const struct interface *devices[ADDRESSES_MAX])
{
    size_t count = 0;
    for (size_t i = 0; i < oob->interfaces.count && count < ADDRESSES_MAX; i++) {
        const struct interface *interface = &oob->interfaces.items[i];
        bool wanted = interface->included && interface_reaches(interface, address);
        for (size_t known = 0; known < count; known++)
            wanted &= devices[known]->device != interface->device;
        if (wanted)
            devices[count++] = interface;
    }
    return count;
}

/* Where devices share a subnet, any of them may take a call for any of their addresses, and only a socket
 * that is bound to a device answers through it. */
static int listen_at(struct oob *oob, const struct address *address)
{
    const struct interface *devices[ADDRESSES_MAX];
    size_t count = devices_reaching(oob, address, devices);
    if (count < 2)
        return listen_on(oob, *address, NULL);
    int error = 0;
    for (size_t i = 0; i < count && !error; i++)
        error = listen_on(oob, *address, devices[i]);
    return error == -EPERM ? listen_on(oob, *address, NULL) : error;
}

static int try_port(struct oob *oob, const struct addresses *addresses, unsigned port, struct address *failed)
{
    oob->listening.port = (uint16_t)port;
    for (size_t i = 0; i < addresses->count; i++) {
        int error = listen_at(oob, &addresses->items[i]);
        if (!error && i + 1 == addresses->count)
            error = datagrams_open_udp(oob);
        if (error) {
            *failed = address_with_port(addresses->items[i], oob->listening.port);
            listening_stop(oob);
            return error;
        }
    }
    return 0;
}

/* Behind a forwarded port, the one that the others know need not be the one to listen on. */
static struct port_range ports_to_try(const struct oob *oob)
{
    struct port_range range = oob->settings->network.ports;
    if (oob->plan.ports.first)
        return oob->plan.ports;
    if (!oob->plan.own || (range.first && oob->settings->network.advertise.count))
        return range;
    uint16_t port = oob->plan.own->locations[0].address.port;
    return (struct port_range){port, port};
}

/* It goes through a range twice, since two processes that try one port at once may both fail. The root's port
 * comes last, since the root may be about to start on this host. */
static int try_range(struct oob *oob, const struct addresses *addresses, struct port_range range,
                     struct address *failed)
{
    unsigned count = range.last - range.first + 1U;
    unsigned roots = oob->plan.root ? oob->plan.root->locations[0].address.port : 0;
    bool spares_root = roots && roots >= range.first && roots <= range.last;
    int error = -EADDRINUSE;
    for (unsigned i = 0; error == -EADDRINUSE && i < (range.first ? 2 * count : ANY_PORT_TRIES); i++)
        if (!spares_root || range.first + i % count != roots)
            error = try_port(oob, addresses, range.first + i % count, failed);
    return error == -EADDRINUSE && spares_root ? try_port(oob, addresses, roots, failed) : error;
}

static rh_status bind_addresses(struct oob *oob, const struct addresses *addresses, rh_error *why)
{
    struct port_range range = ports_to_try(oob);
    struct address failed = {0};
    int error = try_range(oob, addresses, range, &failed);
    if (error == -EADDRINUSE && range.first && (range.last > range.first || !oob->plan.own))
        return error_set(
            why, RH_LIMIT,
            "%s: the port range %u-%u is used up; network.ports needs a port for each process on a host",
            oob->label, range.first, range.last);
    if (error == -EADDRINUSE && oob->plan.own)
        return error_set(
            why, RH_SYSTEM, "%s: cannot listen on %s: %s; another process on %s may be running as rank %u",
            oob->label, address_format(&failed).text, errno_text(-error), oob->identity.host, oob->rank);
    if (error)
        return error_set_errno(why, -error, "%s: cannot listen on %s", oob->label,
                               address_format(&failed).text);
    return RH_OK;
}

static rh_status listen_afresh(struct oob *oob, struct addresses *addresses, rh_error *why)
{
    choose_addresses(oob, addresses);
    for (size_t i = 0; i < addresses->count; i++)
        if (check_key(oob, &addresses->items[i], why) != RH_OK)
            return RH_BAD_CONFIG;
    return bind_addresses(oob, addresses, why);
}

static rh_status inherit(struct oob *oob, struct addresses *addresses, rh_error *why)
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
    struct addresses chosen = {.count = 1, .items = {local}};
    if (address_is_wildcard(&local))
        choose_addresses(oob, &chosen);
    for (size_t i = 0; i < chosen.count; i++)
        if (chosen.items[i].length <= local.length)
            add_address(oob, addresses, &chosen.items[i]);
    if (check_key(oob, &local, why) != RH_OK)
        return RH_BAD_CONFIG;
    error = datagrams_open_udp(oob);
    return error ? error_set_errno(why, -error, "%s: cannot use UDP port %u", oob->label, local.port) : RH_OK;
}

rh_status ports_open(struct oob *oob, struct addresses *addresses, rh_error *why)
{
    return oob->settings->listen_fd >= 0 ? inherit(oob, addresses, why) : listen_afresh(oob, addresses, why);
}
