/* Follows the devices and their ports, by their asynchronous events. */
#include "runtime/rdma/state.h"

#include <event2/event.h>

static const nanos LOST_DEVICE_PAUSE = SECOND; /* no event tells that it is back */

static void scan(struct connector *connector, rh_error *why)
{
    if (!local_ports_scan(&connector->ports, why))
        return;
    connector->ports_version++;
    connector_lock(connector);
    connector_wake_all(connector);
    context_unlock(connector->rh);
}

static void drop_device(struct connector *connector, size_t place)
{
    if (connector->device_events[place])
        event_free(connector->device_events[place]);
    completion_queues_retire(connector->ports.devices[place]);
    connector->device_events[place] = NULL;
    connector->ports.devices[place] = NULL;
}

static void await_lost_devices(struct connector *connector)
{
    const struct timeval pause = clock_timeval(LOST_DEVICE_PAUSE);
    if (connector->devices_lost)
        event_add(connector->device_timer, &pause);
}

static void on_device_event(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct connector *connector = argument;
    struct rdma_device **devices = connector->ports.devices;
    size_t place = 0;
    while (!devices[place] || devices[place]->context->async_fd != fd)
        place++;
    enum device_news news = rdma_device_take_events(devices[place]);
    if (news == DEVICE_FAILED) {
        connector_lock(connector);
        drop_device(connector, place);
        context_unlock(connector->rh);
        connector->devices_lost++;
        await_lost_devices(connector);
    }
    if (news != DEVICE_UNCHANGED)
        scan(connector, &(rh_error){0});
}

/* A device that cannot be watched still works, and its failures are found by the rails. */
static void watch_new_devices(struct connector *connector)
{
    for (size_t place = 0; place < RDMA_DEVICES_MAX; place++) {
        const struct rdma_device *device = connector->ports.devices[place];
        struct event **event = &connector->device_events[place];
        if (!device || *event)
            continue;
        *event = event_new(connector->thread.base, device->context->async_fd, EV_READ | EV_PERSIST,
                           on_device_event, connector);
        if (*event)
            event_add(*event, NULL);
        connector->devices_lost -= connector->devices_lost != 0;
    }
}

static void on_device_timer(evutil_socket_t fd, short what, void *argument)
{
    (void)fd;
    (void)what;
    struct connector *connector = argument;
    rh_error why;
    local_ports_open(&connector->ports, &why);
    watch_new_devices(connector);
    scan(connector, &why);
    await_lost_devices(connector);
}

/* Many hosts have a port that nobody has plugged in, or a device of another kind. */
void device_watch_start(struct connector *connector)
{
    rh_context *rh = connector->rh;
    rh_error why = {.status = RH_NO_MEMORY, .message = "out of memory"};
    connector->device_timer = evtimer_new(connector->thread.base, on_device_timer, connector);
    bool has_device = connector->device_timer && local_ports_open(&connector->ports, &why) == RH_OK;
    bool is_usual = has_device || why.status == RH_NOT_FOUND;
    if (has_device) {
        watch_new_devices(connector);
        scan(connector, &why);
    }
    connector_lock(connector);
    connector->has_no_device = !has_device;
    connector->fork_is_unsafe = has_device && !verbs_survive_fork(&connector->ports.verbs);
    if (!connector->ports.count)
        log_write(&rh->log, is_usual && !rdma_is_asked_for(&rh->settings) ? RH_LOG_INFO : RH_LOG_WARN,
                  "TCP carries the data in place of RDMA: %s", why.message);
    context_unlock(rh);
}

void device_watch_free(struct connector *connector)
{
    for (size_t place = 0; place < RDMA_DEVICES_MAX; place++)
        if (connector->ports.devices[place])
            drop_device(connector, place);
    if (connector->device_timer)
        event_free(connector->device_timer);
}
