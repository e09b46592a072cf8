#include "base/verbs/port.h"

#include "base/error.h"

#include <arpa/inet.h>
#include <stdio.h>

enum { SUBNET_PREFIX_BYTES = 8 };

/* RoCE v2 crosses routers, and of its addresses IPv4 is the likeliest to be set up on every host. */
int gid_merit(const struct ibv_gid_entry *entry)
{
    struct in6_addr ip;
    memcpy(&ip, entry->gid.raw, sizeof ip);
    int reach = IN6_IS_ADDR_V4MAPPED(&ip) ? 3 : IN6_IS_ADDR_LINKLOCAL(&ip) ? 1 : 2;
    return reach + (entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? 3 : 0);
}

static struct rdma_port port_of(const struct ibv_port_attr *attributes, const struct ibv_gid_entry *entry)
{
    struct rdma_port port = {.mtu = attributes->active_mtu,
                             .number = (uint8_t)entry->port_num,
                             .gid_index = (uint8_t)entry->gid_index};
    memcpy(&port.gid, entry->gid.raw, sizeof port.gid);
    if (attributes->link_layer == IBV_LINK_LAYER_ETHERNET) {
        port.fabric = entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? FABRIC_ROCE_V2 : FABRIC_ROCE_V1;
        port.needs_gid = true;
    } else {
        port.lid = attributes->lid;
        port.needs_gid = attributes->flags & IBV_QPF_GRH_REQUIRED;
    }
    return port;
}

size_t rdma_port_list(const struct verbs *verbs, struct ibv_context *context, uint8_t number, int gid_index,
                      struct rdma_port *ports, size_t capacity, rh_error *why)
{
    struct ibv_port_attr attributes;
    if (verbs_query_active_port(verbs, context, number, &attributes, why) != RH_OK)
        return 0;
    bool ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
    int end = gid_index >= 0 ? gid_index + 1 : ethernet ? MIN(attributes.gid_tbl_len, UINT8_MAX + 1) : 1;
    size_t count = 0;
    int best = 0;
    for (int index = MAX(gid_index, 0); index < end; index++) {
        struct ibv_gid_entry entry;
        if (verbs->_ibv_query_gid_ex(context, number, (uint32_t)index, &entry, 0, sizeof entry))
            continue;
        if (gid_merit(&entry) > best)
            count = 0;
        best = MAX(best, gid_merit(&entry));
        if (gid_merit(&entry) == best && count < capacity)
            ports[count++] = port_of(&attributes, &entry);
    }
    if (!count)
        error_set(why, RH_SYSTEM, "port %u of %s has no GID%s", number,
                  verbs->ibv_get_device_name(context->device),
                  gid_index >= 0 ? " at rdma.gid_index" : "; give its network interface an address");
    return count;
}

bool rdma_port_same_address(const struct rdma_port *one, const struct rdma_port *other)
{
    return one->fabric == other->fabric && one->lid == other->lid &&
           !memcmp(&one->gid, &other->gid, sizeof one->gid);
}

bool rdma_port_may_reach(const struct rdma_port *one, const struct rdma_port *other)
{
    if (one->fabric != other->fabric)
        return false;
    if (one->fabric == FABRIC_INFINIBAND)
        return !memcmp(&one->gid, &other->gid, SUBNET_PREFIX_BYTES);
    return IN6_IS_ADDR_V4MAPPED(&one->gid) == IN6_IS_ADDR_V4MAPPED(&other->gid);
}

int rdma_port_nearness(const struct rdma_port *one, const struct rdma_port *other)
{
    if (one->fabric == FABRIC_INFINIBAND)
        return 0;
    int bits = 0;
    for (size_t i = 0; i < sizeof one->gid; i++, bits += 8) {
        unsigned difference = one->gid.s6_addr[i] ^ other->gid.s6_addr[i];
        if (difference)
            return bits + __builtin_clz(difference << 24);
    }
    return bits;
}

struct rdma_port_text rdma_port_address(const struct rdma_port *port)
{
    struct rdma_port_text address = {""};
    if (port->fabric == FABRIC_INFINIBAND)
        snprintf(address.text, sizeof address.text, "lid %u", port->lid);
    else if (IN6_IS_ADDR_V4MAPPED(&port->gid))
        inet_ntop(AF_INET, port->gid.s6_addr + 12, address.text, sizeof address.text);
    else
        inet_ntop(AF_INET6, &port->gid, address.text, sizeof address.text);
    return address;
}

const char *fabric_name(enum fabric fabric)
{
    static const char *const names[FABRICS] = {"InfiniBand", "RoCE v1", "RoCE v2"};
    return names[fabric];
}
