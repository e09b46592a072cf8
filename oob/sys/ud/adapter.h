/* One port of an RDMA device, chosen by the `ud` settings, and how it is addressed. */
#pragma once

#include "base/verbs/port.h"
#include "config/settings.h"
#include "oob/naming/ib_address.h"

struct adapter {
    struct verbs verbs;
    struct ibv_context *context;
    struct ibv_pd *domain;
    char name[IBV_SYSFS_NAME_MAX];
    size_t mtu;
    struct ib_address address; /* without queue pair and qkey */
    int gid_count;             /* the length of the port's table, or 0 if no GID is used */
    uint8_t gid_index;
    uint32_t gid_type;
    bool over_ipv4; /* RoCE v2, where an IPv4 header stands in for the routing header */
};

/* RH_NOT_FOUND if the host has no such device at all. Call adapter_close() in any case. */
rh_status adapter_open(struct adapter *adapter, const struct settings *settings, rh_error *why);
void adapter_close(struct adapter *adapter);

/* On RoCE the table of GIDs follows the interface's addresses, and one that is removed and added again may
 * get another index. This looks the adapter's GID up again, and returns whether `gid_index` has changed. */
bool adapter_follow_gid(struct adapter *adapter);

/* Takes all of the device's asynchronous events, once `context->async_fd` is readable, and notes whether one
 * was about a GID. False if the device is gone, and the descriptor stays readable. */
bool adapter_take_events(struct adapter *adapter, bool *gids_changed);
