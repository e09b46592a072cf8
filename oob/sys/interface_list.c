/* This lists the host's interfaces. A hardened service may be forbidden netlink, which getifaddrs() needs,
 * and then has the older ways to ask. */
#include "base/descriptor.h"
#include "base/hex.h"
#include "base/text.h"
#include "oob/sys/local_socket.h"
#include "oob/sys/system.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

static unsigned prefix_of(const struct sockaddr *netmask)
{
    struct address mask = address_from_socket(netmask);
    unsigned prefix = 0;
    for (size_t i = 0; i < mask.length; i++)
        prefix += (unsigned)__builtin_popcount(mask.bytes[i]);
    return prefix;
}

static int append(struct interfaces *interfaces, const char *label, struct address address, unsigned prefix,
                  unsigned flags)
{
    if (!address.length)
        return 0;
    struct interface interface = {.address = address, .prefix = prefix, .up = flags & IFF_UP};
    text_copy(interface.name, sizeof interface.name, label);
    interface.name[strcspn(interface.name, ":")] = '\0'; /* eth0:1 is an alias of eth0 */
    const struct interface *last = interfaces->count ? &interfaces->items[interfaces->count - 1] : NULL;
    interface.device =
        last && !strcmp(last->name, interface.name) ? last->device : if_nametoindex(interface.name);

    struct interface *items = reallocarray(interfaces->items, interfaces->count + 1, sizeof *items);
    if (!items)
        return -ENOMEM;
    items[interfaces->count++] = interface;
    interfaces->items = items;
    return 0;
}

static int append_all(struct interfaces *interfaces, const struct ifaddrs *list)
{
    int error = 0;
    for (const struct ifaddrs *entry = list; entry && !error; entry = entry->ifa_next)
        if (entry->ifa_addr && entry->ifa_netmask)
            error = append(interfaces, entry->ifa_name, address_from_socket(entry->ifa_addr),
                           prefix_of(entry->ifa_netmask), entry->ifa_flags);
    return error;
}

static unsigned flags_of(int fd, const char *name)
{
    struct ifreq request = {0};
    text_copy(request.ifr_name, sizeof request.ifr_name, name);
    return ioctl(fd, SIOCGIFFLAGS, &request) ? 0 : (unsigned short)request.ifr_flags;
}

/* Asked with an address, SIOCGIFNETMASK answers for that one of the device's. */
static int append_ipv4(struct interfaces *interfaces, int fd)
{
    struct ifconf list = {0};
    if (ioctl(fd, SIOCGIFCONF, &list))
        return -errno;
    list.ifc_buf = malloc((size_t)list.ifc_len + 1);
    int error = !list.ifc_buf || ioctl(fd, SIOCGIFCONF, &list) ? -errno : 0;
    for (size_t i = 0; !error && i < (size_t)list.ifc_len / sizeof *list.ifc_req; i++) {
        struct ifreq *entry = &list.ifc_req[i];
        struct address address = address_from_socket(&entry->ifr_addr);
        if (!ioctl(fd, SIOCGIFNETMASK, entry))
            error = append(interfaces, entry->ifr_name, address, prefix_of(&entry->ifr_netmask),
                           flags_of(fd, entry->ifr_name));
    }
    free(list.ifc_buf);
    return error;
}

/* Each line has an address, a device's index, a prefix length, a scope, flags and the device's name. */
static int append_ipv6(struct interfaces *interfaces, int fd)
{
    FILE *file = fopen("/proc/net/if_inet6", "re");
    if (!file)
        return errno == ENOENT || errno == EACCES ? 0 : -errno;
    int error = 0;
    char digits[33];
    char prefix[3];
    char name[IFNAMSIZ];
    while (!error && fscanf(file, "%32s %*s %2s %*s %*s %15s", digits, prefix, name) == 3) {
        struct address address = {.length = 16};
        hex_decode(digits, address.bytes, sizeof address.bytes);
        error = append(interfaces, name, address, (unsigned)strtoul(prefix, NULL, 16), flags_of(fd, name));
    }
    fclose(file);
    return error;
}

static int append_without_netlink(struct interfaces *interfaces)
{
    int fd = descriptor_socket(AF_INET, SOCK_DGRAM);
    int error = fd < 0 ? -errno : append_ipv4(interfaces, fd);
    if (!error)
        error = append_ipv6(interfaces, fd);
    descriptor_close(fd);
    return error;
}

int interfaces_list(struct interfaces *interfaces)
{
    *interfaces = (struct interfaces){0};
    struct ifaddrs *list = NULL;
    descriptor_reserve_standard();
    int error = getifaddrs(&list) ? append_without_netlink(interfaces) : append_all(interfaces, list);
    freeifaddrs(list);
    if (error) {
        free(interfaces->items);
        *interfaces = (struct interfaces){0};
    }
    return error;
}

int interfaces_watch(struct platform *platform, struct socket **socket)
{
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    _Static_assert(NETLINK_ROUTE == 0, "it is the family's default protocol");
    int fd = descriptor_socket(AF_NETLINK, SOCK_RAW);
    if (fd >= 0 && !bind(fd, (struct sockaddr *)&groups, sizeof groups))
        return socket_wrap(platform, fd, socket);
    return close_on_error(fd);
}
