#include "oob/routing/state.h"

#include <stdlib.h>

enum { HELD_BYTES_MAX = 64 * 1024 * 1024, PARCEL_OVERHEAD = 128 };

/* One call of oob_send(). */
struct sending {
    uint64_t ticket;
    rh_peer target;
    size_t open;       /* deliveries */
    rh_error *failure; /* the first, or NULL */
    rh_peer failed_at;
};

/* Its parcel, on the way to one peer. */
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
        oob->callbacks.done(oob->callbacks.user, sending->ticket,
                            sending->failure ? sending->failed_at : sending->target,
                            why ? why : &(rh_error){RH_OK, ""});
    free(sending->failure);
    free(sending);
}

static void deliver_to(struct oob *oob, rh_peer number, struct sending *sending, struct blob *parcel)
{
    rh_error why;
    struct peer *peer = peer_for_use(oob, number, &why);
    struct delivery *delivery = peer ? oob_allocate(oob, sizeof *delivery) : NULL;
    if (!peer)
        note_failure(oob, sending, number, &why);
    if (!delivery)
        return;
    *delivery = (struct delivery){.sending = sending, .end = flows_send_parcel(peer, parcel)};
    list_append(&peer->routing->deliveries, &delivery->node);
    sending->open++;
    oob->router->hooks->parcel_queued(peer);
}

static bool is_present(const struct oob *oob, uint32_t rank)
{
    const struct peer *peer = peer_find(oob, rank);
    return peer && peer->association ? peer->association->met : news_status(oob, rank) == RH_OK;
}

void oob_send(struct oob *oob, uint64_t ticket, rh_peer number, struct blob *parcel)
{
    struct sending *sending = malloc(sizeof *sending);
    if (!sending) {
        rh_error why;
        error_no_memory(&why);
        blob_release(parcel);
        oob->callbacks.done(oob->callbacks.user, ticket, number, &why);
        return;
    }
    *sending = (struct sending){.ticket = ticket, .target = number, .open = 1};
    if (number != RH_ALL_PEERS)
        deliver_to(oob, number, sending, parcel);
    for (uint32_t rank = 0; number == RH_ALL_PEERS && rank < oob->size; rank++)
        if (rank != oob->rank && is_present(oob, rank))
            deliver_to(oob, rank, sending, parcel);
    if (number == RH_ALL_PEERS)
        route_hurry(oob);
    blob_release(parcel);
    close_one(oob, sending);
}

static void end_delivery(struct oob *oob, struct delivery *delivery)
{
    list_remove(&delivery->node);
    close_one(oob, delivery->sending);
    free(delivery);
}

const struct peer *post_first_awaited(const struct oob *oob)
{
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (!list_empty(&peer->routing->deliveries))
            return peer;
    return NULL;
}

void post_progress(struct peer *peer)
{
    list_for_each (delivery, &peer->routing->deliveries, struct delivery, node) {
        if (delivery->end > peer->routing->flows[LANE_PARCELS].acknowledged)
            return;
        end_delivery(peer->oob, delivery);
    }
}

bool oob_parcels_have_ended(const struct oob *oob, rh_peer number)
{
    const struct peer *peer = peer_find(oob, number);
    if (oob->failure || news_status(oob, number) != RH_OK)
        return true;
    if (!peer)
        return number >= oob->size;
    return peer->letters_ended || !peer_is_known(peer);
}

void post_forget_peer(struct peer *peer, const rh_error *why)
{
    list_for_each (delivery, &peer->routing->deliveries, struct delivery, node) {
        note_failure(peer->oob, delivery->sending, peer->number, why);
        end_delivery(peer->oob, delivery);
    }
    flow_stop(&peer->routing->flows[LANE_PARCELS]);
}

void post_free_peer(struct peer *peer)
{
    list_for_each (delivery, &peer->routing->deliveries, struct delivery, node)
        end_delivery(NULL, delivery);
}

/* ---- Receiving. A process that is leaving takes all and keeps none, so that it holds up nobody. ---- */

bool post_reserve(struct oob *oob, size_t length)
{
    struct post *post = &oob->router->post;
    bool fits = post->held + length + PARCEL_OVERHEAD <= HELD_BYTES_MAX || oob->leaving;
    if (fits)
        post->held += length + PARCEL_OVERHEAD;
    post->crowded |= !fits;
    return fits;
}

void post_unreserve(struct oob *oob, size_t length)
{
    oob->router->post.held -= length + PARCEL_OVERHEAD;
}

void post_invite(struct oob *oob)
{
    oob->router->post.crowded = false;
    list_for_each (peer, &oob->peers->all, struct peer, node)
        flows_invite(peer);
}

void oob_parcel_taken(struct oob *oob, size_t length)
{
    post_unreserve(oob, PARCEL_HEADER + length);
    if (oob->router->post.crowded && oob->router->post.held <= HELD_BYTES_MAX - 2 * PARCEL_MAX)
        post_invite(oob);
}

void post_deliver(struct peer *origin, struct blob *parcel)
{
    struct oob *oob = origin->oob;
    if (!oob->leaving) {
        oob->callbacks.parcel_came(oob->callbacks.user, origin->number, parcel);
        return;
    }
    post_unreserve(oob, parcel->length);
    blob_release(parcel);
}
