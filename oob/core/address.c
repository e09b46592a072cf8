#include "oob/core/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

static struct address from_ipv4(const struct in_addr *ip)
{
    struct address address = {.length = 4};
    memcpy(address.bytes, ip, 4);
    return address;
}

static struct address from_ipv6(const struct in6_addr *ip)
{
    struct address address = {.length = IN6_IS_ADDR_V4MAPPED(ip) ? 4 : 16};
    memcpy(address.bytes, ip->s6_addr + 16 - address.length, address.length);
    return address;
}

bool address_parse(const char *text, struct address *address)
{
    struct in_addr ipv4;
    struct in6_addr ipv6;
    if (inet_pton(AF_INET, text, &ipv4) == 1)
        *address = from_ipv4(&ipv4);
    else if (inet_pton(AF_INET6, text, &ipv6) == 1)
        *address = from_ipv6(&ipv6);
    else
        return false;
    return true;
}

struct address_text address_format(const struct address *address)
{
    char literal[INET6_ADDRSTRLEN] = "";
    inet_ntop(address->length == 4 ? AF_INET : AF_INET6, address->bytes, literal, sizeof literal);

    struct address_text result;
    if (!address->port)
        snprintf(result.text, sizeof result.text, "%s", literal);
    else if (address->length == 4)
        snprintf(result.text, sizeof result.text, "%s:%u", literal, address->port);
    else
        snprintf(result.text, sizeof result.text, "[%s]:%u", literal, address->port);
    return result;
}

struct address address_loopback(uint16_t port)
{
    return (struct address){.length = 4, .bytes = {127, 0, 0, 1}, .port = port};
}

struct address address_with_port(struct address address, uint16_t port)
{
    address.port = port;
    return address;
}

struct address address_from_socket(const struct sockaddr *socket_address)
{
    if (socket_address->sa_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const void *)socket_address;
        return address_with_port(from_ipv4(&ipv4->sin_addr), ntohs(ipv4->sin_port));
    }
    if (socket_address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *ipv6 = (const void *)socket_address;
        return address_with_port(from_ipv6(&ipv6->sin6_addr), ntohs(ipv6->sin6_port));
    }
    return (struct address){0};
}

socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *storage)
{
    if (address->length == 4) {
        struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};
        memcpy(&ipv4.sin_addr, address->bytes, 4);
        memcpy(storage, &ipv4, sizeof ipv4);
        return sizeof ipv4;
    }
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    memcpy(&ipv6.sin6_addr, address->bytes, 16);
    memcpy(storage, &ipv6, sizeof ipv6);
    return sizeof ipv6;
}

bool address_in_subnet(const struct address *address, const struct address *subnet, unsigned prefix)
{
    if (!address->length || address->length != subnet->length || prefix > 8U * address->length)
        return false;
    unsigned whole = prefix / 8;
    unsigned rest = prefix % 8;
    if (memcmp(address->bytes, subnet->bytes, whole) != 0)
        return false;
    return !rest || (address->bytes[whole] ^ subnet->bytes[whole]) >> (8 - rest) == 0;
}

bool address_same(const struct address *one, const struct address *other)
{
    return address_in_subnet(one, other, 8U * other->length);
}

bool address_is_loopback(const struct address *address)
{
    static const struct address ipv4 = {.length = 4, .bytes = {127}};
    static const struct address ipv6 = {.length = 16, .bytes = {[15] = 1}};
    return address_in_subnet(address, &ipv4, 8) || address_same(address, &ipv6);
}

bool address_is_link_local(const struct address *address)
{
    static const struct address ipv4 = {.length = 4, .bytes = {169, 254}};
    static const struct address ipv6 = {.length = 16, .bytes = {0xfe, 0x80}};
    return address_in_subnet(address, &ipv4, 16) || address_in_subnet(address, &ipv6, 10);
}

bool address_is_wildcard(const struct address *address)
{
    return address_same(address, &(struct address){.length = address->length});
}

/* Debian gives a host's own name the address 127.0.1.1, while every process listens on 127.0.0.1. */
struct address address_to_call(struct address resolved, uint16_t port)
{
    return address_is_loopback(&resolved) ? address_loopback(port) : address_with_port(resolved, port);
}
