#include "oob/routing/state.h"

#include <stdlib.h>

enum { BUFFERED_BYTES_MAX = 64 * 1024 * 1024, USER_MESSAGE_OVERHEAD = 128 };

/* One call of oob_send(). */
struct sending {
    uint64_t request_id;
    rh_peer target;
    size_t open;       /* deliveries */
    rh_error *failure; /* the first, or NULL */
    rh_peer failed_at;
};

/* Its user message, on the way to one peer. */
struct delivery {
    struct list node;
    struct sending *sending;
    uint64_t end;
};

/* ---- Sending ---- */

/* A broadcast is for the ranks that stay, so one that leaves meanwhile is no failure. */
static void note_failure(struct oob *oob, struct sending *sending, rh_peer peer, const rh_error *why)
{
    if (sending->failure || (sending->target == RH_ALL_PEERS && why->status == RH_PEER_LEFT))
        return;
    sending->failed_at = peer;
    sending->failure = oob_allocate(oob, sizeof *why);
    if (sending->failure)
        *sending->failure = *why;
}

/* `oob` is NULL when nobody is left to tell. */
static void close_one(struct oob *oob, struct sending *sending)
{
    if (--sending->open)
        return;
    const rh_error *why = sending->failure ? sending->failure : oob ? oob->failure : NULL;
    if (oob)
        oob->callbacks.done(oob->callbacks.user, sending->request_id,
                            sending->failure ? sending->failed_at : sending->target,
                            why ? why : &(rh_error){RH_OK, ""});
    free(sending->failure);
    free(sending);
}

static void deliver_to(struct oob *oob, rh_peer number, struct sending *sending, struct blob *message)
{
    rh_error why;
    struct peer *peer = peer_for_use(oob, number, &why);
    struct delivery *delivery = peer ? oob_allocate(oob, sizeof *delivery) : NULL;
    if (!peer)
        note_failure(oob, sending, number, &why);
    if (!delivery)
        return;
    *delivery = (struct delivery){.sending = sending, .end = flows_send_user_message(peer, message)};
    list_append(&peer->routing->deliveries, &delivery->node);
    sending->open++;
    oob->router->hooks->user_message_queued(peer);
}

static bool is_present(const struct oob *oob, uint32_t rank)
{
    const struct peer *peer = peer_find(oob, rank);
    return peer && peer->session ? peer->session->met : membership_status(oob, rank) == RH_OK;
}

void oob_send(struct oob *oob, uint64_t request_id, rh_peer number, struct blob *message)
{
    struct sending *sending = malloc(sizeof *sending);
    if (!sending) {
        rh_error why;
        error_no_memory(&why);
        blob_release(message);
        oob->callbacks.done(oob->callbacks.user, request_id, number, &why);
        return;
    }
    *sending = (struct sending){.request_id = request_id, .target = number, .open = 1};
    if (number != RH_ALL_PEERS)
        deliver_to(oob, number, sending, message);
    for (uint32_t rank = 0; number == RH_ALL_PEERS && rank < oob->size; rank++)
        if (rank != oob->rank && is_present(oob, rank))
            deliver_to(oob, rank, sending, message);
    if (number == RH_ALL_PEERS)
        timer_set(&oob->router->timer, 0); /* so the multicasts leave once the flows have added to them */
    blob_release(message);
    close_one(oob, sending);
}

static void end_delivery(struct oob *oob, struct delivery *delivery)
{
    list_remove(&delivery->node);
    close_one(oob, delivery->sending);
    free(delivery);
}

const struct peer *user_messages_first_awaited(const struct oob *oob)
{
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (!list_empty(&peer->routing->deliveries))
            return peer;
    return NULL;
}

void user_messages_progress(struct peer *peer)
{
    list_for_each (delivery, &peer->routing->deliveries, struct delivery, node) {
        if (delivery->end > peer->routing->flows[LANE_USER].acknowledged)
            return;
        end_delivery(peer->oob, delivery);
    }
}

bool oob_user_messages_have_ended(const struct oob *oob, rh_peer number)
{
    const struct peer *peer = peer_find(oob, number);
    if (oob->failure || membership_status(oob, number) != RH_OK)
        return true;
    if (!peer)
        return number >= oob->size;
    return peer->messages_ended || !peer_is_known(peer);
}

void user_messages_forget_peer(struct peer *peer, const rh_error *why)
{
    list_for_each (delivery, &peer->routing->deliveries, struct delivery, node) {
        note_failure(peer->oob, delivery->sending, peer->number, why);
        end_delivery(peer->oob, delivery);
    }
    flow_stop(&peer->routing->flows[LANE_USER]);
}

void user_messages_free_peer(struct peer *peer)
{
    list_for_each (delivery, &peer->routing->deliveries, struct delivery, node)
        end_delivery(NULL, delivery);
}

/* ---- Receiving. A process that is leaving takes all and keeps none, so that it holds up nobody. ---- */

bool user_messages_reserve(struct oob *oob, size_t length)
{
    bool fits = oob->router->buffered + length + USER_MESSAGE_OVERHEAD <= BUFFERED_BYTES_MAX || oob->leaving;
    if (fits)
        oob->router->buffered += length + USER_MESSAGE_OVERHEAD;
    oob->router->overloaded |= !fits;
    return fits;
}

void user_messages_unreserve(struct oob *oob, size_t length)
{
    oob->router->buffered -= length + USER_MESSAGE_OVERHEAD;
}

void user_messages_resume(struct oob *oob)
{
    oob->router->overloaded = false;
    list_for_each (peer, &oob->peers->all, struct peer, node)
        flows_resume(peer, LANE_USER);
}

void oob_user_message_taken(struct oob *oob, size_t length)
{
    user_messages_unreserve(oob, USER_MESSAGE_HEADER + length);
    if (oob->router->overloaded && oob->router->buffered <= BUFFERED_BYTES_MAX - 2 * USER_MESSAGE_MAX)
        user_messages_resume(oob);
}

void user_messages_deliver(struct peer *origin, struct blob *message)
{
    struct oob *oob = origin->oob;
    if (!oob->leaving) {
        oob->callbacks.user_message_came(oob->callbacks.user, origin->number, message);
        return;
    }
    user_messages_unreserve(oob, message->length);
    blob_release(message);
}
