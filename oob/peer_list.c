/* This lists and describes the peers, for people and programs to read. */
#include "oob/status/state.h"

#include <stdio.h>
#include <stdlib.h>

void oob_peer_name(const struct oob *oob, rh_peer peer, char name[CHANNEL_PEER_NAME_MAX])
{
    text_copy(name, CHANNEL_PEER_NAME_MAX, peer_label(oob, peer).text);
}

void oob_explain_peer(const struct oob *oob, rh_peer number, rh_error *why)
{
    const struct peer *peer = peer_find(oob, number);
    if (!oob->joined)
        error_append(why, "\n  the job has not started");
    else if (peer && peer->final_status != RH_OK)
        error_append(why, "\n  %s", rh_status_text(peer->final_status));
    else if (!peer || (!peer->rails->wanted && list_empty(&peer->rails->established)))
        error_append(why, "\n  not connected, and not being dialled");
    else if (list_empty(&peer->rails->established))
        error_append(why, "\n  connecting for %.1f s%s",
                     clock_seconds(oob_now(oob) - peer->handover->request.began),
                     peer->handover->request.called_back ? "; it was also asked to dial back" : "");
    else
        error_append(why, "\n  connected");
    if (peer)
        dial_explain(peer->card ? peer->rails : peer->control, why);
}

static void write_uri(const struct peer *peer, const Wire__Card *card, const char *name, struct text *uri)
{
    const struct uri *given = peer && peer->session ? peer->given : NULL;
    if (given || card)
        text_add(uri, "%s@", name);
    for (size_t i = 0; given && i < given->count; i++)
        uri_add_location(uri, given->locations[i].host, given->locations[i].address.port);
    if (card && !given)
        card_write_uri(card, uri);
}

static bool show_peer(const struct oob *oob, rh_peer number, oob_show_fn *show, void *user)
{
    const struct peer *peer = peer_find(oob, number);
    Wire__Card *listed = peer ? NULL : address_table_card(oob->peers->table, (uint32_t)number);
    const Wire__Card *card = number == oob->rank ? oob->listening->card : peer ? peer->card : listed;
    char name[LOG_NAME_MAX];
    snprintf(name, sizeof name, "%s.%u", peer ? peer->job : oob->job_info->job,
             peer ? peer->rank : (uint32_t)number);
    struct text uri = {0};
    write_uri(peer, card, name, &uri);

    rh_peer_info row = {.peer = number, .name = name, .host = card ? card->host : ""};
    row.status = peer ? peer_status(peer) : membership_status(oob, number);
    row.connected = peer && (peer->connection || !list_empty(&peer->rails->established));
    row.uri = uri.data ? uri.data : "";
    bool whole = !uri.failed;
    if (whole)
        show(user, &row);
    free(text_finish(&uri));
    card_free(listed);
    return whole;
}

static bool is_external(const struct peer *peer)
{
    return peer && peer->number >= peer->oob->size && peer_is_known(peer) && !peer->session->ended;
}

bool oob_list_peers(const struct oob *oob, rh_peer which, oob_show_fn *show, void *user)
{
    if (which != RH_ALL_PEERS) {
        bool exists = (which >= 0 && which < oob->size) || is_external(peer_find(oob, which));
        return !exists || show_peer(oob, which, show, user);
    }
    bool whole = true;
    for (uint32_t rank = 0; rank < oob->size && whole; rank++)
        whole = show_peer(oob, rank, show, user);
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (whole && is_external(peer))
            whole = show_peer(oob, peer->number, show, user);
    return whole;
}
