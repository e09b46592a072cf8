#include "oob/state.h"
#include "oob/table.h"

#include <stdio.h>
#include <stdlib.h>

static struct map_key key_of(rh_peer number)
{
    return map_key((uint64_t)number, 0);
}

struct peer *peer_find(const struct oob *oob, rh_peer number)
{
    return map_get(&oob->peers.by_number, key_of(number));
}

static struct peer *peer_new(struct oob *oob, rh_peer number)
{
    struct peer *peer = calloc(1, sizeof *peer);
    if (!peer || !map_put(&oob->peers.by_number, key_of(number), peer)) {
        free(peer);
        oob_out_of_memory(oob);
        return NULL;
    }
    list_append(&oob->peers.all, &peer->node);
    peer->oob = oob;
    peer->number = number;
    dial_init(&peer->control, peer, WIRE__PURPOSE__CONTROL);
    dial_init(&peer->rails, peer, WIRE__PURPOSE__RAIL);
    rails_init(peer);
    flows_init(peer);
    list_init(&peer->lookups);
    list_init(&peer->interests);
    return peer;
}

struct peer *peer_get(struct oob *oob, rh_peer number)
{
    struct peer *peer = peer_find(oob, number);
    if (peer || number < 0 || number >= oob->size)
        return peer;
    peer = peer_new(oob, number);
    if (!peer)
        return NULL;
    peer->job = oob->plan.job;
    peer->rank = (uint32_t)number;
    peer->verdict = news_status(oob, number);
    join_fill_card(peer);
    return peer;
}

static void peer_free(struct peer *peer)
{
    dial_stop(&peer->control);
    rails_stop(peer);
    flows_stop(peer);
    values_free_peer(peer);
    map_remove(&peer->oob->peers.by_number, key_of(peer->number));
    list_remove(&peer->node);
    card_free(peer->card);
    free(peer->given);
    free(peer);
}

void peers_free(struct oob *oob)
{
    list_for_each (peer, &oob->peers.all, struct peer, node)
        peer_free(peer);
    map_free(&oob->peers.by_number);
}

void peer_set_card(struct peer *peer, const Wire__Card *card)
{
    Wire__Card *copy = card_copy(card);
    if (!copy) {
        oob_out_of_memory(peer->oob);
        return;
    }
    if (peer->card && peer->card->incarnation != card->incarnation) {
        control_drop(peer, 0);
        dial_start_over(&peer->control);
    }
    card_free(peer->card);
    peer->card = copy;
}

uint64_t peer_incarnation(const struct peer *peer)
{
    return peer->card ? peer->card->incarnation : 0;
}

bool peer_shares_host(const struct peer *peer)
{
    return peer->card && peer->card->network && peer->card->network == peer->oob->platform->host.network;
}

struct peer_label peer_label(const struct oob *oob, rh_peer number)
{
    const struct peer *peer = peer_find(oob, number);
    Wire__Card *looked_up = NULL;
    if (!peer && oob->join.table && number >= 0 && number < oob->size)
        looked_up = table_card(oob->join.table, (uint32_t)number);
    const Wire__Card *card = peer ? peer->card : looked_up;

    struct peer_label label;
    snprintf(label.text, sizeof label.text, "%s.%lld%s%s", peer ? peer->job : oob->plan.job,
             peer ? (long long)peer->rank : (long long)number, card ? " on " : "", card ? card->host : "");
    text_defuse(label.text);
    card_free(looked_up);
    return label;
}

static void tell_runtime(struct oob *oob, rh_peer number, const rh_error *why)
{
    if (!leave_begun(oob))
        oob->callbacks.peer_gone(oob->callbacks.user, number, why);
}

void peer_end(struct peer *peer, const rh_error *why)
{
    if (peer->verdict != RH_OK)
        return;
    peer->verdict = why->status;
    rails_stop(peer);
    tell_runtime(peer->oob, peer->number, why);

    /* The last answers of one that has left may still be on their way through the tree. */
    if (why->status != RH_PEER_LEFT)
        values_forget_peer(peer, why);
}

void peer_depart(struct oob *oob, rh_peer number, const rh_error *why)
{
    struct peer *peer = peer_find(oob, number);
    if (!peer) {
        tell_runtime(oob, number, why);
        return;
    }
    peer_end(peer, why);
    values_forget_peer(peer, why);
    flows_stop(peer);
    control_need(peer, peer->needs, false);
    control_drop(peer, 0);
    dial_stop(&peer->control);
}

rh_status peer_describe_verdict(const struct peer *peer, rh_error *why)
{
    return error_set(why, peer->verdict, "%s: %s: %s", peer->oob->label,
                     peer_label(peer->oob, peer->number).text, rh_status_text(peer->verdict));
}
