#include "oob/naming/address_table.h"
#include "oob/state.h"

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

struct peer *peer_new(struct oob *oob, rh_peer number)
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
    list_init(&peer->deliveries);
    list_init(&peer->lookups.all);
    list_init(&peer->interests.all);
    list_init(&peer->entries);
    return peer;
}

struct peer *peer_get(struct oob *oob, rh_peer number)
{
    struct peer *peer = peer_find(oob, number);
    if (peer || number < 0 || number >= oob->size || (oob_is_open(oob) && number != oob->rank))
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

rh_status peer_status(const struct peer *peer)
{
    return peer->association && !peer->association->met ? peer->association->absence : peer->verdict;
}

struct peer *peer_for_use(struct oob *oob, rh_peer number, rh_error *why)
{
    struct peer *peer = oob->failure ? NULL : peer_get(oob, number);
    rh_status verdict = peer ? peer_status(peer) : RH_OK;
    if (oob->failure)
        *why = *oob->failure;
    else if (!peer)
        error_set(why, RH_INVALID, "%s: there is no peer %lld", oob->label, (long long)number);
    else if (verdict != RH_OK)
        error_set(why, verdict, "%s: %s: %s", oob->label, peer_name(peer).text, rh_status_text(verdict));
    else
        return peer;
    return NULL;
}

void peer_unlist(struct peer *peer)
{
    if (peer_find(peer->oob, peer->number) == peer)
        map_remove(&peer->oob->peers.by_number, key_of(peer->number));
}

void peer_free(struct peer *peer)
{
    dial_stop(&peer->control);
    rails_stop(peer);
    flows_stop(peer);
    values_free_peer(peer);
    post_free_peer(peer);
    sockets_free(peer);
    association_free(peer);
    peer_unlist(peer);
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

void peer_review_addresses(struct peer *peer)
{
    dial_outdate(&peer->control);
    dial_outdate(&peer->rails);
    if (peer->sockets)
        dial_outdate(&peer->sockets->dial);
}

/* Only the root's copy has the address at which the peer was seen, so that outlasts an edition. */
void peer_set_card(struct peer *peer, const Wire__Card *card)
{
    bool same_process = peer_incarnation(peer) == card->incarnation;
    const Wire__Card *newer = same_process && !card_supersedes(card, peer->card) ? peer->card : card;
    struct address observed =
        same_process ? card_observed(newer == card ? peer->card : card) : (struct address){0};
    bool merges = observed.length && !card_observed(newer).length;
    if (newer != card && !merges)
        return;
    Wire__Card *copy = merges ? card_copy_with_observed(newer, observed) : card_copy(card);
    if (!copy) {
        oob_out_of_memory(peer->oob);
        return;
    }
    if (peer->card && !same_process) {
        control_drop(peer, 0);
        dial_start_over(&peer->control);
        peer->control.seen = 0;
    }
    if (same_process || !peer->card)
        peer_review_addresses(peer);
    card_free(peer->card);
    peer->card = copy;
}

void peer_take_card(struct peer *peer, const Wire__Card *card)
{
    if (card_is_sound(card) && card->incarnation == peer_incarnation(peer))
        peer_set_card(peer, card);
}

uint64_t peer_incarnation(const struct peer *peer)
{
    return peer->card ? peer->card->incarnation : 0;
}

bool peer_shares_host(const struct peer *peer)
{
    return peer->card && peer->card->network && peer->card->network == peer->oob->platform->host.network;
}

static struct peer_label label_of(const char *job, long long rank, const Wire__Card *card)
{
    struct peer_label label;
    snprintf(label.text, sizeof label.text, "%s.%lld%s%s", job, rank, card ? " on " : "",
             card ? card->host : "");
    text_defuse(label.text);
    return label;
}

struct peer_label peer_name(const struct peer *peer)
{
    return *peer->job ? label_of(peer->job, peer->rank, peer->card) : (struct peer_label){"the peer"};
}

struct peer_label peer_label(const struct oob *oob, rh_peer number)
{
    const struct peer *peer = peer_find(oob, number);
    if (peer)
        return peer_name(peer);
    struct peer_label label;
    if (number < 0 || number >= oob->size) {
        snprintf(label.text, sizeof label.text, "peer %lld", (long long)number);
        return label;
    }
    Wire__Card *card = oob->join.table ? table_card(oob->join.table, (uint32_t)number) : NULL;
    label = label_of(oob->plan.job, number, card);
    card_free(card);
    return label;
}

static void tell_runtime(struct oob *oob, rh_peer number, const rh_error *why)
{
    if (!leave_begun(oob))
        oob->callbacks.peer_gone(oob->callbacks.user, number, why);
}

void peer_hush(struct peer *peer, const rh_error *why)
{
    if (peer->letters_ended)
        return;
    peer->letters_ended = true;
    server_forget_peer(peer);
    values_forget_peer(peer, why);
    directory_forget_peer(peer);
    post_forget_peer(peer, why);
}

void peer_cut_off(struct peer *peer, const rh_error *why)
{
    peer->verdict = why->status;
    rails_stop(peer);
    sockets_fail(peer, why);

    /* The last letters of one that has left may still be on their way. */
    if (why->status == RH_PEER_LEFT)
        return;
    peer_hush(peer, why);
    if (peer->association)
        association_end(peer, why, why->status);
}

void peer_end(struct peer *peer, const rh_error *why)
{
    if (peer->verdict != RH_OK)
        return;
    if (!peer->association || association_is_known(peer))
        tell_runtime(peer->oob, peer->number, why);
    peer_cut_off(peer, why);
}

void peer_silence(struct peer *peer, const rh_error *why)
{
    peer_end(peer, why);
    peer_hush(peer, why);
    flows_stop(peer);
}

void peer_depart(struct oob *oob, rh_peer number, const rh_error *why)
{
    struct peer *peer = peer_find(oob, number);
    if (!peer) {
        tell_runtime(oob, number, why);
        post_tell_end(oob, number, why);
        return;
    }
    peer_silence(peer, why);
    control_need(peer, peer->needs, false);
    control_drop(peer, 0);
    dial_stop(&peer->control);
}
