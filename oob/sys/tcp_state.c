/* What the kernel knows of a TCP connection. Where it will not say, as in some sandboxes, these give 0. */
#include "oob/sys/system.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
    USUAL_HOP_LIMIT = 64,
    OUR_HOP_LIMIT = 96,
    IPV4_TTL_AT = 8,
    IPV6_NEXT_HEADER_AT = 6,
    IPV6_HOP_LIMIT_AT = 7,
    IPV6_HEADER_BYTES = 40,
    TCP_HEADER_BYTES = 20,
    HEADERS_MAX = 256,
    OPTION_END = 0,
    OPTION_NOTHING = 1,
    OPTION_TIMESTAMP = 8,
    OPTION_TIMESTAMP_BYTES = 10,
};

static uint32_t get_option(struct socket *socket, int name)
{
    uint32_t value = 0;
    getsockopt(socket_descriptor(socket), IPPROTO_TCP, name, &value, &(socklen_t){sizeof value});
    return value;
}

bool socket_in_transit(struct socket *socket)
{
    int bytes = 0;
    return !ioctl(socket_descriptor(socket), SIOCOUTQ, &bytes) && bytes > 0;
}

size_t socket_segment_size(struct socket *socket)
{
    return get_option(socket, TCP_MAXSEG);
}

bool socket_lacks_segment(struct socket *socket)
{
    struct tcp_info info = {0};
    getsockopt(socket_descriptor(socket), IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_sacked || (info.tcpi_data_segs_in && !info.tcpi_bytes_received);
}

/* The clock has a random offset, which differs between hosts and between pairs of addresses. */
uint32_t socket_timestamp_sent(struct socket *socket)
{
    return get_option(socket, TCP_TIMESTAMP);
}

static uint32_t find_timestamp(const uint8_t *option, const uint8_t *end)
{
    while (end - option >= OPTION_TIMESTAMP_BYTES && *option != OPTION_END && *option != OPTION_TIMESTAMP)
        option += *option == OPTION_NOTHING || !option[1] ? 1 : option[1];
    uint32_t timestamp = 0;
    if (end - option >= OPTION_TIMESTAMP_BYTES && *option == OPTION_TIMESTAMP)
        memcpy(&timestamp, option + 2, sizeof timestamp);
    return ntohl(timestamp);
}

void socket_set_hop_limit(int fd, const struct address *to)
{
    bool is_ipv4 = to->length == 4;
    set_option(fd, is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6, is_ipv4 ? IP_TTL : IPV6_UNICAST_HOPS, OUR_HOP_LIMIT);
}

/* From its IP and TCP headers, which the listener has kept by TCP_SAVE_SYN. */
void socket_read_syn(struct socket *socket)
{
    uint8_t headers[2 * HEADERS_MAX] = {0}; /* with room for an option's length to point beyond them */
    socklen_t length = HEADERS_MAX;
    if (getsockopt(socket_descriptor(socket), IPPROTO_TCP, TCP_SAVED_SYN, headers, &length))
        return;
    bool is_ipv4 = headers[0] >> 4 == 4;
    if (!is_ipv4 && headers[IPV6_NEXT_HEADER_AT] != IPPROTO_TCP)
        return;
    unsigned hop_limit = headers[is_ipv4 ? IPV4_TTL_AT : IPV6_HOP_LIMIT_AT];
    socket->has_our_hop_limit = hop_limit > USUAL_HOP_LIMIT && hop_limit <= OUR_HOP_LIMIT;
    size_t ip_bytes = is_ipv4 ? 4U * (headers[0] & 0xfU) : IPV6_HEADER_BYTES;
    socket->timestamp = find_timestamp(headers + ip_bytes + TCP_HEADER_BYTES, headers + length);
}
