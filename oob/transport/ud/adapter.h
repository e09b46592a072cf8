/* One port of an RDMA device, chosen by the `ud` settings, and how it is addressed. */
#pragma once

#include "config/settings.h"
#include "oob/fabric.h"
#include "oob/transport/ud/verbs.h"

struct adapter {
    struct verbs verbs;
    struct ibv_context *context;
    struct ibv_pd *domain;
    char name[IBV_SYSFS_NAME_MAX];
    size_t mtu;
    struct fabric_address address; /* without queue pair and qkey */
    uint8_t gid_index;
    bool over_ipv4; /* RoCE v2, where an IPv4 header stands in for the routing header */
};

/* RH_NOT_FOUND if the host has no such device at all. Call adapter_close() in any case. */
rh_status adapter_open(struct adapter *adapter, const struct settings *settings, rh_error *why);
void adapter_close(struct adapter *adapter);
