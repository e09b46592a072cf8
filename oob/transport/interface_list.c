/* This host's interfaces, from the kernel. */
#include "base/descriptor.h"
#include "base/text.h"
#include "oob/transport/system.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

static bool describe(const struct ifaddrs *entry, struct interface *interface)
{
    if (!entry->ifa_addr || !entry->ifa_netmask)
        return false;
    *interface = (struct interface){.address = address_from_socket(entry->ifa_addr)};
    if (!interface->address.length)
        return false;
    struct address mask = address_from_socket(entry->ifa_netmask);
    for (size_t i = 0; i < mask.length; i++)
        interface->prefix += (unsigned)__builtin_popcount(mask.bytes[i]);
    text_copy(interface->name, sizeof interface->name, entry->ifa_name);
    interface->name[strcspn(interface->name, ":")] = '\0'; /* eth0:1 is an alias of eth0 */
    interface->device = if_nametoindex(interface->name);
    interface->up = entry->ifa_flags & IFF_UP;
    return true;
}

int interfaces_list(struct interfaces *interfaces)
{
    struct ifaddrs *list = NULL;
    descriptor_reserve_standard();
    if (getifaddrs(&list))
        return -errno;
    size_t most = 1;
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
        most++;
    *interfaces = (struct interfaces){.items = calloc(most, sizeof *interfaces->items)};
    for (const struct ifaddrs *entry = list; entry && interfaces->items; entry = entry->ifa_next)
        interfaces->count += describe(entry, &interfaces->items[interfaces->count]);
    freeifaddrs(list);
    return interfaces->items ? 0 : -ENOMEM;
}
