#include "oob/interfaces.h"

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

/* Why the address cannot be used, or NULL. */
static const char *objection(const struct interface *interface, const struct settings *settings)
{
    const struct string_list *include = &settings->network.include;
    if (listed(&settings->network.exclude, interface))
        return "in network.exclude";
    if (include->count && !listed(include, interface))
        return "not in network.include";
    if (!interface->up)
        return "down";
    if (address_is_link_local(&interface->address) && (interface->address.length == 16 || !include->count))
        return "link-local";
    return NULL;
}

static void judge(struct interface *interface, const struct settings *settings)
{
    interface->reason = objection(interface, settings);
    interface->included = !interface->reason;
    interface->priority = listed(&settings->network.standby, interface)  ? PATH_STANDBY
                          : listed(&settings->network.prefer, interface) ? PATH_PREFERRED
                                                                         : PATH_NORMAL;
    if (!interface->included)
        return;
    if (address_is_loopback(&interface->address))
        interface->reason = "for peers on this host";
    else if (interface->priority != PATH_NORMAL)
        interface->reason = interface->priority == PATH_STANDBY ? "in network.standby" : "in network.prefer";
    else
        interface->reason = settings->network.include.count ? "in network.include" : "up";
}

void interfaces_choose(struct interfaces *interfaces, const struct settings *settings)
{
    for (size_t i = 0; i < interfaces->count; i++)
        judge(&interfaces->items[i], settings);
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
