#include "oob/core/interfaces.h"

#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* A pattern is a device's name, a glob, an address or a subnet. */
static bool matches(const char *pattern, const struct interface *interface)
{
    char literal[CHANNEL_ADDRESS_MAX];
    text_copy(literal, sizeof literal, pattern);
    char *slash = strchr(literal, '/');
    if (slash)
        *slash = '\0';
    struct address subnet;
    if (!address_parse(literal, &subnet))
        return fnmatch(pattern, interface->name, 0) == 0;
    unsigned long prefix = slash ? strtoul(slash + 1, NULL, 10) : 8UL * subnet.length;
    return address_in_subnet(&interface->address, &subnet, (unsigned)MIN(prefix, 255));
}

static bool listed(const struct string_list *patterns, const struct interface *interface)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (matches(patterns->items[i], interface))
            return true;
    return false;
}

/* Why the address may not be used, or NULL. */
static const char *objection(const struct interface *interface, const struct settings *settings)
{
    const struct string_list *include = &settings->network.include;
    if (listed(&settings->network.exclude, interface))
        return "in network.exclude";
    if (include->count && !listed(include, interface))
        return "not in network.include";
    return interface->up ? NULL : "down";
}

/* On this device, or with 0 on any. */
static bool has_routable(const struct interfaces *interfaces, uint32_t device)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct interface *interface = &interfaces->items[i];
        if (interface->allowed && (!device || interface->device == device) &&
            !address_is_link_local(&interface->address) && !address_is_loopback(&interface->address))
            return true;
    }
    return false;
}

/* Nearly every device has a link-local address, such as each container's veth. So one is used only if the
 * host has nothing else, or the user has asked for it. */
static bool is_superfluous(const struct interfaces *interfaces, const struct interface *interface,
                           const struct settings *settings)
{
    if (!address_is_link_local(&interface->address))
        return false;
    if (!settings->network.include.count)
        return has_routable(interfaces, 0);
    return interface->address.length == 16 && has_routable(interfaces, interface->device);
}

static const char *reason_for_use(const struct interface *interface, const struct settings *settings)
{
    if (address_is_loopback(&interface->address))
        return "for peers on this host";
    if (interface->priority != PATH_NORMAL)
        return interface->priority == PATH_STANDBY ? "in network.standby" : "in network.prefer";
    return settings->network.include.count ? "in network.include" : "up";
}

/* The kernel lists a device's addresses of one IP version together. */
static bool is_beside(const struct interface *earlier, const struct interface *interface)
{
    return (earlier->included || earlier->is_alias) && earlier->device == interface->device &&
           earlier->address.length == interface->address.length;
}

void interfaces_choose(struct interfaces *interfaces, const struct settings *settings)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        struct interface *interface = &interfaces->items[i];
        interface->reason = objection(interface, settings);
        interface->allowed = !interface->reason;
        interface->priority = listed(&settings->network.standby, interface)  ? PATH_STANDBY
                              : listed(&settings->network.prefer, interface) ? PATH_PREFERRED
                                                                             : PATH_NORMAL;
    }
    for (size_t i = 0; i < interfaces->count; i++) {
        struct interface *interface = &interfaces->items[i];
        interface->included = interface->allowed && !is_superfluous(interfaces, interface, settings);
        interface->is_alias = i && is_beside(&interface[-1], interface);
        if (interface->allowed)
            interface->reason = interface->included ? reason_for_use(interface, settings) : "link-local";
    }
}

bool interfaces_are_restricted(const struct settings *settings)
{
    return settings->network.include.count || settings->network.exclude.count;
}

static const struct interface *next_included(const struct interfaces *interfaces, size_t *position)
{
    while (*position < interfaces->count)
        if (interfaces->items[(*position)++].included)
            return &interfaces->items[*position - 1];
    return NULL;
}

bool interfaces_equal(const struct interfaces *one, const struct interfaces *other)
{
    for (size_t i = 0, j = 0;;) {
        const struct interface *first = next_included(one, &i);
        const struct interface *second = next_included(other, &j);
        if (!first || !second)
            return first == second;
        if (first->device != second->device || first->prefix != second->prefix ||
            !address_same(&first->address, &second->address))
            return false;
    }
}

const struct interface *interfaces_find(const struct interfaces *interfaces, const struct address *address)
{
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct address *own = &interfaces->items[i].address;
        if (address_same(own, address) || (address_is_loopback(own) && address_is_loopback(address)))
            return &interfaces->items[i];
    }
    return NULL;
}

bool interface_reaches(const struct interface *interface, const struct address *address)
{
    return address_in_subnet(address, &interface->address, interface->prefix);
}
