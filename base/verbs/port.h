/* A port of an InfiniBand or RoCE device with one of its addresses, as a plain value. Any thread may use
 * these. */
#pragma once

#include "base/verbs/verbs.h"

#include <netinet/in.h>
#include <stdbool.h>

enum fabric { FABRIC_INFINIBAND, FABRIC_ROCE_V1, FABRIC_ROCE_V2, FABRICS };

struct rdma_port {
    struct in6_addr gid;
    uint16_t lid; /* 0 on RoCE */
    enum fabric fabric;
    enum ibv_mtu mtu;
    bool needs_gid; /* packets to or from it carry a routing header */
    uint8_t number;
    uint8_t gid_index;
};

/* How likely a GID is to reach other hosts. It is never 0. */
int gid_merit(const struct ibv_gid_entry *entry);

/* Lists the best addresses of one port, or the one at `gid_index` unless that is -1. A RoCE port has one for
 * each IP address and VLAN. Returns how many, and if there are none says why. */
size_t rdma_port_list(const struct verbs *verbs, struct ibv_context *context, uint8_t number, int gid_index,
                      struct rdma_port *ports, size_t capacity, rh_error *why);

bool rdma_port_same_address(const struct rdma_port *one, const struct rdma_port *other);

/* Whether their addresses are of one kind. Only a probe shows whether they reach each other. */
bool rdma_port_may_reach(const struct rdma_port *one, const struct rdma_port *other);

/* The leading bits that their IP addresses have in common; 0 on InfiniBand. */
int rdma_port_nearness(const struct rdma_port *one, const struct rdma_port *other);

/* Such as "lid 12" or "10.0.0.1". */
struct rdma_port_text {
    char text[INET6_ADDRSTRLEN];
};
struct rdma_port_text rdma_port_address(const struct rdma_port *port);

const char *fabric_name(enum fabric fabric);
