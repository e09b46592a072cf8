/* An open InfiniBand or RoCE device, and the completion queues on it. It stays open until it is retired and
 * its last queue pair has gone. The driver's lock guards it from the first queue pair on. */
#pragma once

#include "base/containers/list.h"
#include "base/verbs/verbs.h"

struct rdma_device {
    struct verbs verbs;
    struct ibv_context *context;
    char name[IBV_SYSFS_NAME_MAX];
    uint8_t port_count;
    bool retired;
    size_t holds;
    struct list completion_queues;
};

/* The caller has the first hold. NULL on failure. */
struct rdma_device *rdma_device_open(const struct verbs *verbs, struct ibv_device *listed, rh_error *why);
void rdma_device_release(struct rdma_device *device);

enum device_news { DEVICE_UNCHANGED, DEVICE_PORTS_CHANGED, DEVICE_FAILED };

/* Takes the asynchronous events, once `context->async_fd` is readable. Destroying a queue pair waits until
 * its events are acknowledged, so that happens here at once. */
enum device_news rdma_device_take_events(struct rdma_device *device);
