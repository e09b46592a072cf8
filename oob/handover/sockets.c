#include "oob/handover/state.h"

#include <stdlib.h>

#define RECHECK (250 * MILLISECOND)

struct socket_request {
    struct list node;
    uint64_t request_id;
};

static void request_free(struct peer *peer, struct socket_request *request)
{
    list_remove(&request->node);
    free(request);
    if (list_empty(&peer->handover->sockets->requests))
        dial_want(&peer->handover->sockets->dial, false);
}

void sockets_fail(struct peer *peer, const rh_error *why)
{
    if (!peer->handover->sockets)
        return;
    list_for_each (request, &peer->handover->sockets->requests, struct socket_request, node) {
        peer->oob->callbacks.done(peer->oob->callbacks.user, request->request_id, peer->number, why);
        request_free(peer, request);
    }
    dial_stop(&peer->handover->sockets->dial);
}

static void review(void *owner)
{
    struct peer *peer = owner;
    struct oob *oob = peer->oob;
    struct dial *dial = &peer->handover->sockets->dial;
    if (list_empty(&peer->handover->sockets->requests) || !oob->joined)
        return;
    nanos now = oob_now(oob);
    if (!dial->wanted)
        dial->heard = now;
    dial_want(dial, true);
    timer_soon(&dial->timer);
    nanos deadline = dial->heard + oob->settings->timeouts.peer;
    if (now < deadline || dial_finds_host(dial)) {
        timer_set(&peer->handover->sockets->timer, MAX(deadline, now + RECHECK));
        return;
    }
    rh_error why;
    error_set(&why, RH_PEER_UNREACHABLE, "%s: cannot open a socket to %s after %g s", oob->label,
              peer_name(peer).text, clock_seconds(oob->settings->timeouts.peer));
    dial_explain(peer->card ? dial : peer->control, &why);
    sockets_fail(peer, &why);
}

struct dial *sockets_dial(struct peer *peer)
{
    if (peer->handover->sockets)
        return &peer->handover->sockets->dial;
    peer->handover->sockets = oob_allocate(peer->oob, sizeof *peer->handover->sockets);
    if (!peer->handover->sockets)
        return NULL;
    dial_init(&peer->handover->sockets->dial, peer, WIRE__PURPOSE__SOCKET);
    list_init(&peer->handover->sockets->requests);
    timer_init(&peer->handover->sockets->timer, &peer->oob->timers, review, peer);
    return &peer->handover->sockets->dial;
}

void sockets_progress(struct peer *peer)
{
    if (peer->handover->sockets)
        timer_soon(&peer->handover->sockets->timer);
}

bool sockets_are_taken(const struct peer *peer)
{
    const struct oob_callbacks *callbacks = &peer->oob->callbacks;
    return callbacks->socket_ready && peer->oob->keys->level != SECURITY_ENCRYPT &&
           (!callbacks->takes_socket || callbacks->takes_socket(callbacks->user, peer->number));
}

void sockets_adopt(struct peer *peer, struct socket *socket, bool dialled)
{
    struct oob *oob = peer->oob;
    struct socket_request *request =
        dialled ? list_first(&peer->handover->sockets->requests, struct socket_request, node) : NULL;
    if (dialled && !request) {
        oob->platform->calls->close(socket);
        return;
    }
    struct channel channel;
    oob->platform->calls->hand_over(socket, &channel);
    oob->callbacks.socket_ready(oob->callbacks.user, request ? request->request_id : 0, peer->number,
                                channel.fd);
    if (request)
        request_free(peer, request);
}

void oob_dial_socket(struct oob *oob, uint64_t request_id, rh_peer number)
{
    rh_error why;
    error_set(&why, RH_INVALID, "%s: a process cannot open a socket to itself", oob->label);
    struct peer *peer = number == oob->rank ? NULL : peer_for_use(oob, number, &why);
    struct socket_request *request = peer && sockets_dial(peer) ? oob_allocate(oob, sizeof *request) : NULL;
    if (!request) {
        oob->callbacks.done(oob->callbacks.user, request_id, number, peer ? oob->failure : &why);
        return;
    }
    request->request_id = request_id;
    list_append(&peer->handover->sockets->requests, &request->node);
    sockets_progress(peer);
}

void oob_cancel_socket(struct oob *oob, uint64_t request_id, rh_peer number)
{
    struct peer *peer = peer_find(oob, number);
    if (!peer || !peer->handover->sockets)
        return;
    list_for_each (request, &peer->handover->sockets->requests, struct socket_request, node)
        if (request->request_id == request_id)
            request_free(peer, request);
}

void oob_explain_socket(const struct oob *oob, rh_peer number, rh_error *why)
{
    const struct peer *peer = peer_find(oob, number);
    if (peer && peer->handover->sockets)
        dial_explain(&peer->handover->sockets->dial, why);
}

void sockets_free(struct peer *peer)
{
    if (!peer->handover->sockets)
        return;
    list_for_each (request, &peer->handover->sockets->requests, struct socket_request, node)
        free(request);
    dial_stop(&peer->handover->sockets->dial);
    timer_stop(&peer->handover->sockets->timer);
    free(peer->handover->sockets);
}
