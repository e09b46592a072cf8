/* A queue pair as a datagram socket, with its completion channel in the event loop. */
#include "base/error.h"
#include "oob/sys/system.h"
#include "oob/sys/ud/queue_pair.h"

#include <event2/event.h>
#include <stdlib.h>

struct ud {
    struct datagram_socket socket;
    struct adapter adapter;
    struct handles handles;
    struct queue_pair pair;
    struct event *channel;
    struct event *again; /* for completions that were left waiting, of which the channel says no more */
    struct event *async; /* the device's asynchronous events */
    bool drained;
};

static struct ud *inside(struct datagram_socket *socket)
{
    return CONTAINER_OF(socket, struct ud, socket);
}

static int send_datagram(struct datagram_socket *socket, const struct datagram_path *path,
                         const uint8_t *bytes, size_t length)
{
    return queue_pair_send(&inside(socket)->pair, &path->ib, bytes, length);
}

static bool receive(struct datagram_socket *socket, struct datagram *datagram)
{
    struct ud *self = inside(socket);
    self->drained = !queue_pair_receive(&self->pair, datagram);
    return !self->drained;
}

static int hold(struct datagram_socket *socket, const struct datagram_path *path)
{
    struct handle *handle = NULL;
    return handles_hold(&inside(socket)->handles, &path->ib, &handle);
}

static void release(struct datagram_socket *socket, const struct datagram_path *path)
{
    struct handles *handles = &inside(socket)->handles;
    handles_release(handles, handles_find(handles, &path->ib));
}

static void on_event(evutil_socket_t fd, short events, void *argument)
{
    (void)fd;
    struct ud *self = argument;
    if (events & EV_READ)
        queue_pair_rearm(&self->pair);
    self->socket.ready(self->socket.owner);
    if (!self->drained && event_add(self->again, &(struct timeval){0}))
        event_active(self->again, EV_TIMEOUT, 0);
}

static void on_async_event(evutil_socket_t fd, short events, void *argument)
{
    (void)fd;
    (void)events;
    struct ud *self = argument;
    bool gids_changed = false;
    if (!adapter_take_events(&self->adapter, &gids_changed))
        event_del(self->async);
    if (gids_changed && adapter_follow_gid(&self->adapter))
        queue_pair_restart(&self->pair);
}

static void close_ud(struct datagram_socket *socket)
{
    struct ud *self = inside(socket);
    if (self->channel)
        event_free(self->channel);
    if (self->again)
        event_free(self->again);
    if (self->async)
        event_free(self->async);
    queue_pair_close(&self->pair);
    handles_free(&self->handles);
    adapter_close(&self->adapter);
    free(self);
}

static const struct datagram_socket_calls calls = {send_datagram, receive, hold, release, close_ud};

static rh_status join_loop(struct ud *self, struct event_base *loop, rh_error *why)
{
    self->channel = event_new(loop, self->pair.channel->fd, EV_READ | EV_PERSIST, on_event, self);
    self->again = evtimer_new(loop, on_event, self);
    self->async =
        event_new(loop, self->adapter.context->async_fd, EV_READ | EV_PERSIST, on_async_event, self);
    if (!self->channel || !self->again || !self->async || event_add(self->channel, NULL) ||
        event_add(self->async, NULL))
        return error_no_memory(why);
    return RH_OK;
}

rh_status ud_open(struct platform *platform, const struct settings *settings, struct datagram_socket **socket,
                  rh_error *why)
{
    struct ud *self = calloc(1, sizeof *self);
    if (!self)
        return error_no_memory(why);
    handles_init(&self->handles, &self->adapter);
    rh_status status = adapter_open(&self->adapter, settings, why);
    if (status == RH_OK)
        status = queue_pair_open(&self->pair, &self->handles, settings, why);
    if (status == RH_OK)
        status = join_loop(self, system_of(platform)->loop, why);
    self->socket =
        (struct datagram_socket){.calls = &calls, .mtu = self->adapter.mtu, .ib = self->pair.address};
    if (status == RH_OK)
        *socket = &self->socket;
    else
        close_ud(&self->socket);
    return status;
}
