#include "bootstrap/address.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>

bool address_format_is_known(uint32_t format)
{
    return format == FI_FORMAT_UNSPEC || format == FI_SOCKADDR || address_format_family(format) != AF_UNSPEC;
}

int address_format_family(uint32_t format)
{
    return format == FI_SOCKADDR_IN ? AF_INET : format == FI_SOCKADDR_IN6 ? AF_INET6 : AF_UNSPEC;
}

size_t address_to_name(uint32_t format, const void *address, struct name *name)
{
    if (format == FI_FORMAT_UNSPEC) {
        memcpy(name, address, sizeof *name);
        return sizeof *name;
    }
    union address aligned = {0};
    memcpy(&aligned, address, sizeof aligned.v4);
    bool is_v6 = format == FI_SOCKADDR ? aligned.any.sa_family == AF_INET6 : format == FI_SOCKADDR_IN6;
    size_t size = is_v6 ? sizeof aligned.v6 : sizeof aligned.v4;
    memcpy(&aligned, address, size);
    if (aligned.any.sa_family != (is_v6 ? AF_INET6 : AF_INET) ||
        !name_from_socket(name, &aligned.any, (socklen_t)size))
        *name = (struct name){0};
    return size;
}

size_t address_from_name(uint32_t format, const struct name *name, union address *address)
{
    address->name = *name;
    if (format == FI_FORMAT_UNSPEC)
        return sizeof *name;
    const struct addrinfo wanted = {.ai_flags = AI_NUMERICHOST, .ai_family = address_format_family(format)};
    struct name_location location;
    for (size_t i = 0; name_location(name, i, &location); i++) {
        char port[sizeof "65535"];
        struct addrinfo *found;
        snprintf(port, sizeof port, "%u", location.port);
        if (getaddrinfo(location.host, port, &wanted, &found) != 0)
            continue;
        size_t size = found->ai_addrlen;
        memcpy(address, found->ai_addr, size);
        freeaddrinfo(found);
        return size;
    }
    return 0;
}
