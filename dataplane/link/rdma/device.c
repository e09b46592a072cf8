#include "dataplane/link/rdma/device.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

struct rdma_device *rdma_device_open(const struct verbs *verbs, struct ibv_device *listed, rh_error *why)
{
    struct rdma_device *device = malloc(sizeof *device);
    if (!device) {
        error_no_memory(why);
        return NULL;
    }
    *device = (struct rdma_device){.verbs = *verbs, .context = verbs->ibv_open_device(listed), .holds = 1};
    list_init(&device->completion_queues);
    struct ibv_device_attr attributes = {0};
    int error = !device->context || fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK)
                    ? errno
                    : verbs->ibv_query_device(device->context, &attributes);
    text_copy(device->name, sizeof device->name, verbs->ibv_get_device_name(listed));
    device->port_count = attributes.phys_port_cnt;
    if (device->context && !error)
        return device;
    error_set_errno(why, error, "cannot open %s", device->name);
    rdma_device_release(device);
    return NULL;
}

void rdma_device_release(struct rdma_device *device)
{
    if (--device->holds)
        return;
    if (device->context)
        device->verbs.ibv_close_device(device->context);
    free(device);
}

/* A queue pair's own errors also flush its receives, and are noticed there. */
static enum device_news news_of(enum ibv_event_type type)
{
    switch (type) {
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
        return DEVICE_FAILED;
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_SM_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
        return DEVICE_PORTS_CHANGED;
    default:
        return DEVICE_UNCHANGED;
    }
}

enum device_news rdma_device_take_events(struct rdma_device *device)
{
    enum device_news news = DEVICE_UNCHANGED;
    struct ibv_async_event event;
    while (!device->verbs.ibv_get_async_event(device->context, &event)) {
        news = MAX(news, news_of(event.event_type));
        device->verbs.ibv_ack_async_event(&event);
    }
    return errno == EAGAIN ? news : DEVICE_FAILED;
}
