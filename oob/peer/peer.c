#include "oob/peer/state.h"

#include <stdio.h>

struct peer *peer_find(const struct oob *oob, rh_peer number)
{
    return map_get(&oob->peers->by_number, map_key((uint64_t)number, 0));
}

struct peer *peer_new(struct oob *oob, rh_peer number)
{
    struct peer *peer = oob->peers->hooks->create(oob);
    if (peer && map_put(&oob->peers->by_number, map_key((uint64_t)number, 0), peer)) {
        list_append(&oob->peers->all, &peer->node);
        peer->number = number;
        return peer;
    }
    if (peer)
        oob->peers->hooks->destroy(peer);
    oob_out_of_memory(oob);
    return NULL;
}

void peer_fill_card(struct peer *peer)
{
    struct oob *oob = peer->oob;
    if (!oob->peers->table || peer->session)
        return;
    Wire__Card *card = address_table_card(oob->peers->table, peer->rank);
    if (card_is_sound(card))
        peer_set_card(peer, card);
    else
        oob_out_of_memory(oob);
    card_free(card);
}

struct peer *peer_get(struct oob *oob, rh_peer number)
{
    struct peer *peer = peer_find(oob, number);
    if (peer || number < 0 || number >= oob->size || (oob_is_open(oob) && number != oob->rank))
        return peer;
    peer = peer_new(oob, number);
    if (!peer)
        return NULL;
    peer->job = oob->job_info->job;
    peer->rank = (uint32_t)number;
    peer->final_status = oob->peers->hooks->rank_status(oob, number);
    peer_fill_card(peer);
    return peer;
}

bool peer_is_known(const struct peer *peer)
{
    const struct session *session = peer->session;
    return !session || session->met || session->numbered ||
           (peer->number < peer->oob->size && session->absence == RH_OK);
}

rh_status peer_status(const struct peer *peer)
{
    return peer->session && !peer->session->met ? peer->session->absence : peer->final_status;
}

struct peer *peer_for_use(struct oob *oob, rh_peer number, rh_error *why)
{
    struct peer *peer = oob->failure ? NULL : peer_get(oob, number);
    rh_status final_status = peer ? peer_status(peer) : RH_OK;
    if (oob->failure)
        *why = *oob->failure;
    else if (!peer)
        error_set(why, RH_INVALID, "%s: there is no peer %lld", oob->label, (long long)number);
    else if (final_status != RH_OK)
        error_set(why, final_status, "%s: %s: %s", oob->label, peer_name(peer).text,
                  rh_status_text(final_status));
    else
        return peer;
    return NULL;
}

void peer_unlist(struct peer *peer)
{
    if (peer_find(peer->oob, peer->number) == peer)
        map_remove(&peer->oob->peers->by_number, map_key((uint64_t)peer->number, 0));
}

void peer_free(struct peer *peer)
{
    peer_unlist(peer);
    list_remove(&peer->node);
    peer->oob->peers->hooks->destroy(peer);
}

void peers_free(struct oob *oob)
{
    list_for_each (peer, &oob->peers->all, struct peer, node)
        peer_free(peer);
    map_free(&oob->peers->by_number);
    blob_release(oob->peers->table);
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
    if (peer->card && !same_process)
        peer->oob->peers->hooks->restarted(peer);
    else
        peer->oob->peers->hooks->addresses_changed(peer);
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

const char *peer_own_job(const struct peer *peer)
{
    return peer->session && peer->session->between_servers ? peer->oob->alias : peer->oob->job_info->job;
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
    text_sanitize(label.text);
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
    Wire__Card *card = address_table_card(oob->peers->table, (uint32_t)number);
    label = label_of(oob->job_info->job, number, card);
    card_free(card);
    return label;
}

static void report_final_status(struct oob *oob, rh_peer number, const rh_error *why)
{
    if (!oob->leaving)
        oob->callbacks.peer_gone(oob->callbacks.user, number, why);
}

static void report_end_of_messages(struct oob *oob, rh_peer number, const rh_error *why)
{
    if (!oob->leaving && oob->callbacks.user_messages_ended)
        oob->callbacks.user_messages_ended(oob->callbacks.user, number, why);
}

void peer_report_death(struct oob *oob, rh_peer number)
{
    if (oob->callbacks.peer_died)
        oob->callbacks.peer_died(oob->callbacks.user, number);
}

void peer_report_unused(struct oob *oob, rh_peer number, const rh_error *why)
{
    report_final_status(oob, number, why);
    report_end_of_messages(oob, number, why);
}

void peer_end_messages(struct peer *peer, const rh_error *why)
{
    if (peer->messages_ended)
        return;
    peer->messages_ended = true;
    peer->oob->peers->hooks->messages_ended(peer, why);
    if (peer_is_known(peer))
        report_end_of_messages(peer->oob, peer->number, why);
}

void peer_cut_off(struct peer *peer, const rh_error *why)
{
    peer->final_status = why->status;
    peer->oob->peers->hooks->failed(peer, why);
}

void peer_end(struct peer *peer, const rh_error *why)
{
    if (peer->final_status != RH_OK)
        return;
    if (peer_is_known(peer))
        report_final_status(peer->oob, peer->number, why);
    peer_cut_off(peer, why);
}

void peer_stop_routing(struct peer *peer, const rh_error *why)
{
    peer_end(peer, why);
    peer_end_messages(peer, why);
    peer->oob->peers->hooks->routing_stopped(peer);
}
