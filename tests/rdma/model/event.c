/* Asynchronous events, and the failures that raise them. */
#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

enum { ACKNOWLEDGEMENT_SECONDS = 30 };

/* An acknowledgement does not name its context, but comes from the thread that took the event. */
static _Thread_local struct context *taken_from;

void event_raise(struct context *context, struct ibv_async_event event)
{
    require(context->event_count < EVENTS_MAX, "asynchronous events are taken");
    context->events[context->event_count++] = event;
    eventfd_write(context->verbs.async_fd, 1);
}

static struct ibv_async_event take(struct context *context, size_t index)
{
    struct ibv_async_event event = context->events[index];
    memmove(&context->events[index], &context->events[index + 1],
            (--context->event_count - index) * sizeof event);
    eventfd_read(context->verbs.async_fd, &(eventfd_t){0});
    return event;
}

static struct queue_pair *pair_of(const struct ibv_async_event *event)
{
    return event->event_type == IBV_EVENT_QP_FATAL ? (struct queue_pair *)event->element.qp : NULL;
}

void event_forget(struct queue_pair *pair)
{
    struct context *context = context_of(pair->verbs.context);
    for (size_t i = context->event_count; i-- > 0;)
        if (pair_of(&context->events[i]) == pair)
            take(context, i);
    const struct timespec deadline = {.tv_sec = time(NULL) + ACKNOWLEDGEMENT_SECONDS};
    while (pair->events_unacknowledged)
        require(!pthread_cond_timedwait(&model.acknowledged, &model.lock, &deadline),
                "a queue pair's events are acknowledged, or destroying it hangs");
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    require(fcntl(context->async_fd, F_GETFL) & O_NONBLOCK, "nobody blocks on asynchronous events");
    lock();
    if (!context_of(context)->event_count) {
        refuse(context_of(context)->failed ? EIO : EAGAIN);
        return -1;
    }
    taken_from = context_of(context);
    taken_from->events_unacknowledged++;
    *event = take(taken_from, 0);
    if (pair_of(event))
        pair_of(event)->events_unacknowledged++;
    unlock();
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    lock();
    require(taken_from && taken_from->events_unacknowledged--, "an event is acknowledged once");
    if (pair_of(event))
        pair_of(event)->events_unacknowledged--;
    pthread_cond_broadcast(&model.acknowledged);
    unlock();
}

/* ---- Failures ---- */

static void tell_contexts(int device, struct ibv_async_event event)
{
    struct context *context;
    LIST_FOREACH (context, &model.contexts, node) {
        if (context->verbs.device != &model.devices[device].verbs || context->failed)
            continue;
        event_raise(context, event);
        context->failed = event.event_type == IBV_EVENT_DEVICE_FATAL;
    }
}

static void fail_queue_pairs(int device)
{
    struct queue_pair *pair;
    LIST_FOREACH (pair, &model.queue_pairs, node) {
        if (pair->verbs.context->device != &model.devices[device].verbs || pair->verbs.state == IBV_QPS_ERR)
            continue;
        queue_pair_fail(pair);
        event_raise(context_of(pair->verbs.context),
                    (struct ibv_async_event){.element.qp = &pair->verbs, .event_type = IBV_EVENT_QP_FATAL});
    }
}

void model_fail_queue_pairs(int device)
{
    lock();
    fail_queue_pairs(device);
    unlock();
}

void model_set_port_active(int device, int port, bool active)
{
    lock();
    model.devices[device].ports[port - 1].active = active;
    tell_contexts(
        device, (struct ibv_async_event){.element.port_num = port,
                                         .event_type = active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR});
    adapter_wake();
    unlock();
}

void model_set_device_failed(int device, bool failed)
{
    lock();
    model.devices[device].failed = failed;
    if (failed) {
        fail_queue_pairs(device);
        tell_contexts(device, (struct ibv_async_event){.event_type = IBV_EVENT_DEVICE_FATAL});
    }
    unlock();
}
