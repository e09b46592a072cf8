/* An IP address with a port, as a plain value. Any thread may use these. */
#pragma once

#include "base/channel.h"

#include <netinet/in.h>

struct address {
    uint8_t length; /* 4, 16, or 0 for no address */
    uint8_t bytes[16];
    uint16_t port;
};

struct address_text {
    char text[CHANNEL_ADDRESS_MAX];
};

/* A literal without port or brackets. */
bool address_parse(const char *text, struct address *address);

/* Such as 10.0.0.1:7000 or [fd00::1]:7000; the bare literal if the port is 0. */
struct address_text address_format(const struct address *address);

struct address address_loopback(uint16_t port);
struct address address_with_port(struct address address, uint16_t port);

/* Where to call for what a name has resolved to. */
struct address address_to_call(struct address resolved, uint16_t port);

/* Gives no address for another family. An IPv4 address that is mapped into IPv6 comes back as IPv4. */
struct address address_from_socket(const struct sockaddr *socket_address);
socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *storage);

/* These ignore the port. */
bool address_same(const struct address *one, const struct address *other);
bool address_in_subnet(const struct address *address, const struct address *subnet, unsigned prefix);
bool address_is_loopback(const struct address *address);
bool address_is_link_local(const struct address *address);
bool address_is_wildcard(const struct address *address);
