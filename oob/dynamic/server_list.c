#include "oob/dynamic/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SURVEY_TIME (2 * SECOND)
#define STRAGGLER_TIME (200 * MILLISECOND) /* after the first good answer */

#define for_each_server(item, oob)                                                                           \
    for (struct listed_server * (item) = (oob)->dynamic->server_list.servers;                                \
         (item) && (item) < (oob)->dynamic->server_list.servers + (oob)->settings->server.count; (item)++)

static const char *item_of(const struct oob *oob, const struct listed_server *server)
{
    return oob->settings->server.items[server - oob->dynamic->server_list.servers];
}

void server_list_begin(struct oob *oob)
{
    struct server_list *list = &oob->dynamic->server_list;
    *list = (struct server_list){oob_allocate(oob, oob->settings->server.count * sizeof *list->servers),
                                 oob_now(oob), NEVER};
    for_each_server (server, oob) {
        struct uri *uri;
        if (uri_parse(item_of(oob, server), &uri, NULL) == RH_OK)
            server->call = session_begin(oob, "", 0, uri);
        else
            oob_out_of_memory(oob);
    }
}

void server_list_free(struct oob *oob)
{
    for_each_server (server, oob) {
        card_free(server->card);
        free(server->failure);
    }
    free(oob->dynamic->server_list.servers);
    oob->dynamic->server_list.servers = NULL;
}

void server_list_end(struct oob *oob)
{
    for_each_server (server, oob) {
        struct peer *call = server->call;
        server->call = NULL;
        if (call)
            session_end(call, &(rh_error){RH_CANCELLED, ""}, RH_OK);
    }
    server_list_free(oob);
}

static struct listed_server *end_call(struct peer *peer)
{
    for_each_server (server, peer->oob) {
        if (server->call != peer)
            continue;
        server->call = NULL;
        timer_soon(&peer->oob->dynamic->name_client.timer);
        return server;
    }
    return NULL;
}

void server_list_take_answer(struct peer *peer, const Wire__Answer *answer)
{
    struct server_list *list = &peer->oob->dynamic->server_list;
    struct listed_server *server = end_call(peer);
    if (!server || !answer->card)
        return;
    server->card = card_copy(answer->card);
    snprintf(server->name, sizeof server->name, "%s.%u", answer->job, answer->rank);
    server->directory = answer->directory;
    server->shared = answer->shared;
    server->available = answer->available && server->card;
    if (server->available && server->shared)
        list->first_answer = MIN(list->first_answer, oob_now(peer->oob));
}

void server_list_forget_peer(struct peer *peer, const rh_error *why)
{
    struct listed_server *server = end_call(peer);
    if (server && (server->failure = malloc(sizeof *why)))
        *server->failure = *why;
}

nanos server_list_due(const struct oob *oob)
{
    const struct server_list *list = &oob->dynamic->server_list;
    for_each_server (server, oob)
        if (server->call)
            return list->first_answer == NEVER ? list->began + SURVEY_TIME
                                               : list->first_answer + STRAGGLER_TIME;
    return 0;
}

void server_list_explain(const struct oob *oob, rh_error *why)
{
    for_each_server (server, oob) {
        const char *lines = server->failure ? strchr(server->failure->message, '\n') : NULL;
        if (server->call)
            dial_explain(server->call->control, why);
        else if (server->card && !server->available)
            error_append(why, "\n  %s  it answers, but has no directory to serve for now",
                         item_of(oob, server));
        else if (lines)
            error_append(why, "%s", lines);
    }
}

/* ---- Choosing ---- */

static bool has_addresses(const Wire__Card *card, const char *item)
{
    struct uri *uri;
    if (uri_parse(item, &uri, NULL) != RH_OK)
        return false;
    bool has_all = true;
    for (size_t i = 0; i < uri->count; i++)
        has_all = has_all && uri->locations[i].address.port == card->port &&
                  (card_has_interface(card, &uri->locations[i].address) ||
                   !strcmp(uri->locations[i].host, card->host));
    free(uri);
    return has_all;
}

/* Next to a server with a directory of its own, one that is down may be another, which would take its place
 * unnoticed. */
static bool is_same_service(const struct oob *oob, const struct listed_server *one,
                            const struct listed_server *other)
{
    if (other->directory)
        return other->directory == one->directory;
    if (other->card)
        return one->shared || other->card->incarnation == one->card->incarnation;
    return one->shared || has_addresses(one->card, item_of(oob, other));
}

static rh_status check_list(const struct oob *oob, const struct listed_server *one, rh_error *why)
{
    for_each_server (other, oob) {
        if (is_same_service(oob, one, other))
            continue;
        if (one->shared && other->shared)
            return error_set(why, RH_BAD_CONFIG,
                             "%s: the servers at %s and %s have different directories; give them the same "
                             "etcd.endpoints and etcd.prefix",
                             oob->label, item_of(oob, one), item_of(oob, other));
        return error_set(
            why, RH_BAD_CONFIG,
            "%s: `server` lists %s and %s, but the one at %s does not share its directory. Give "
            "the servers etcd.endpoints, or name one. Write the addresses of one server as a URI, "
            "such as railhead.0@tcp://a:7000,tcp://b:7000",
            oob->label, item_of(oob, one), item_of(oob, other), item_of(oob, one->shared ? other : one));
    }
    return RH_OK;
}

static rh_status explain_failure(const struct oob *oob, rh_error *why)
{
    rh_status status = RH_OK;
    for_each_server (server, oob) {
        bool refuses = server->failure && server->failure->status >= RH_INVALID;
        status = refuses && status != RH_PEER_UNREACHABLE ? server->failure->status : RH_PEER_UNREACHABLE;
    }
    error_set(why, status, "%s: no server is available", oob->label);
    server_list_explain(oob, why);
    return status;
}

/* Each process prefers another place in the list, which spreads them over the servers. */
char *server_list_choose(const struct oob *oob, uint64_t current, rh_error *why)
{
    const struct listed_server *servers = oob->dynamic->server_list.servers;
    size_t count = servers ? oob->settings->server.count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct listed_server *server = &servers[((oob->incarnation >> 1) + i) % count];
        if (!server->available || server->card->incarnation == current)
            continue;
        if (check_list(oob, server, why) != RH_OK)
            return NULL;
        const char *item = item_of(oob, server);
        struct text uri = {0};
        text_add(&uri, "%s@%s", server->name, strchr(item, '@') ? strchr(item, '@') + 1 : item);
        error_no_memory(why);
        return text_finish(&uri);
    }
    explain_failure(oob, why);
    return NULL;
}
