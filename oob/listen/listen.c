#include "oob/listen/state.h"

#include <errno.h>
#include <stdlib.h>

#define PAUSE (10 * MILLISECOND)

enum { ACCEPTS_PER_TURN = 16 };

struct listener {
    struct list node;
    struct oob *oob;
    struct socket *socket;
    struct interface device; /* that it is bound to, or all zeros */
};

static void watch_all(struct oob *oob, unsigned events)
{
    list_for_each (listener, &oob->listening->listeners, struct listener, node)
        if (oob->platform->calls->watch(listener->socket, events))
            oob_out_of_memory(oob);
}

/* The first to be watched gets what room there is, so the listeners take turns. */
static void resume(void *owner)
{
    struct oob *oob = owner;
    struct listener *first = list_pop(&oob->listening->listeners, struct listener, node);
    if (first)
        list_append(&oob->listening->listeners, &first->node);
    watch_all(oob, SOCKET_READABLE);
}

/* A listener with a call waiting stays readable, so one that cannot accept must not be watched. */
static void pause_all(struct oob *oob)
{
    watch_all(oob, 0);
    timer_set(&oob->listening->resume, oob_now(oob) + PAUSE);
}

static void on_ready(void *owner)
{
    struct listener *listener = owner;
    struct oob *oob = listener->oob;
    for (int turn = 0; turn < ACCEPTS_PER_TURN; turn++) {
        struct socket *socket = NULL;
        int error = callers_have_room(oob) ? oob->platform->calls->accept(listener->socket, &socket) : -EBUSY;
        if (!error) {
            caller_accept(oob, socket, listener->device.device ? &listener->device : NULL);
            continue;
        }
        /* The kernel looks for a free descriptor before it looks for a call. */
        if (error == -EAGAIN || error == -ECONNABORTED || turn > 0)
            return;
        if (error == -EMFILE || error == -ENFILE) {
            callers_make_room(oob);
            dialling_shed(oob);
        }
        pause_all(oob);
        return;
    }
}

int listening_add(struct oob *oob, struct socket *socket, const struct interface *device)
{
    struct listener *listener = malloc(sizeof *listener);
    if (!listener) {
        oob->platform->calls->close(socket);
        return -ENOMEM;
    }
    *listener = (struct listener){.oob = oob, .socket = socket};
    if (device)
        listener->device = *device;
    list_append(&oob->listening->listeners, &listener->node);
    socket->ready = on_ready;
    socket->owner = listener;
    if (!socket->unix_domain)
        oob->listening->port = socket->local.port;
    return oob->platform->calls->watch(socket, SOCKET_READABLE);
}

static void listener_free(struct listener *listener)
{
    list_remove(&listener->node);
    listener->oob->platform->calls->close(listener->socket);
    free(listener);
}

void listening_stop(struct oob *oob)
{
    list_for_each (listener, &oob->listening->listeners, struct listener, node)
        listener_free(listener);
}

bool listening_has(const struct oob *oob, const struct address *address, const struct interface *device)
{
    list_for_each (listener, &oob->listening->listeners, struct listener, node)
        if (address_same(&listener->socket->local, address) &&
            listener->device.device == (device ? device->device : 0))
            return true;
    return false;
}

void listening_update(struct oob *oob)
{
    list_for_each (listener, &oob->listening->listeners, struct listener, node) {
        const struct address *local = &listener->socket->local;
        if (local->length && !address_is_wildcard(local) && !address_same(local, &oob->listening->on_host) &&
            !interfaces_find(&oob->interfaces, local))
            listener_free(listener);
    }
    ports_extend(oob);
}

bool listening_covers(const struct oob *oob, const struct address *address)
{
    list_for_each (listener, &oob->listening->listeners, struct listener, node) {
        const struct address *local = &listener->socket->local;
        if (address_same(local, address) || address_is_loopback(address) ||
            (address_is_wildcard(local) && address->length <= local->length))
            return true;
    }
    return false;
}

bool listening_is_private(const struct oob *oob)
{
    list_for_each (listener, &oob->listening->listeners, struct listener, node)
        if (!listener->socket->unix_domain && !address_is_loopback(&listener->socket->local))
            return false;
    return true;
}

bool listening_may_be_public(const struct oob *oob)
{
    return oob->settings->key || oob->job_info->key || oob->settings->security == SECURITY_NONE;
}

static rh_status listen_unix_domain(struct oob *oob, rh_error *why)
{
    const struct platform_calls *calls = oob->platform->calls;
    if (!(oob->settings->links & LINK_SHM) || !calls->listen_unix_domain)
        return RH_OK;
    struct socket *socket = NULL;
    int error = calls->listen_unix_domain(oob->platform, oob->incarnation, &socket);
    if (!error && listening_add(oob, socket, NULL))
        return error_no_memory(why);
    if (error && !(oob->settings->links & LINK_TCP))
        return error_set_errno(why, -error, "%s: cannot listen on a Unix socket for the shm link",
                               oob->label);
    if (error)
        log_info(oob->log, "not using shared memory: cannot listen on a Unix socket: %s", errno_text(-error));
    oob->dialling->shares_memory = !error;
    return RH_OK;
}

void oob_forgo_shared_memory(struct oob *oob, int error)
{
    if (!oob->dialling->shares_memory || !(oob->settings->links & LINK_TCP))
        return;
    log_info(oob->log, "making no more rails through shared memory: %s", errno_text(error));
    oob->dialling->shares_memory = false;
    list_for_each (listener, &oob->listening->listeners, struct listener, node)
        if (listener->socket->unix_domain)
            listener_free(listener);
}

void listening_init(struct oob *oob)
{
    callers_init(oob);
    list_init(&oob->listening->listeners);
    timer_init(&oob->listening->resume, &oob->timers, resume, oob);
}

rh_status listening_start(struct oob *oob, rh_error *why)
{
    rh_status status = ports_open(oob, why);
    if (status == RH_OK)
        status = listen_unix_domain(oob, why);
    if (status == RH_OK)
        status = datagrams_open_ud(oob, why);
    return status == RH_OK ? local_card_make(oob, why) : status;
}

void listening_free(struct oob *oob)
{
    listening_stop(oob);
    card_free(oob->listening->card);
    free(oob->listening->uri);
}
