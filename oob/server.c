#include "oob/state.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_RETRY (20 * MILLISECOND)
#define RETRY_MAX (2 * SECOND)

/* Beyond this, entering all values afresh costs less than keeping every change for a server that is
 * stopped. */
enum { BACKLOG_MAX = 48 * 1024 * 1024 };

static void send_entry(struct peer *server, const Wire__Value *value, bool kept)
{
    Wire__Entry entry = WIRE__ENTRY__INIT;
    entry.name = value->name;
    entry.data = value->data;
    entry.withdrawn = value->withdrawn;
    entry.kept = kept;
    flows_send(server, LETTER(ENTRY, .entry = &entry));
}

bool server_keeps_values(const struct oob *oob)
{
    return oob->settings->server && oob->settings->server_keeps;
}

uint64_t server_enter(struct oob *oob, const Wire__Value *value)
{
    struct peer *server = oob->server.peer;
    oob->server.behind = true;
    if (!server)
        return UINT64_MAX;
    send_entry(server, value, oob->settings->server_keeps);
    const struct flow *flow = &server->flows[LANE_OWN];
    oob->server.entered = flow->queued;
    if (flow->queued - flow->acknowledged > BACKLOG_MAX && server->association) {
        rh_error why;
        error_set(&why, RH_PEER_ABORTED, "%s: %s is too far behind with the published values", oob->label,
                  peer_name(server).text);
        association_end(server, &why, why.status);
    }
    return oob->server.entered;
}

static bool has_every_change(const struct peer *server)
{
    return server->flows[LANE_OWN].acknowledged >= server->oob->server.entered;
}

bool server_awaits_values(const struct peer *peer)
{
    const struct oob *oob = peer->oob;
    return peer == oob->server.peer && oob->settings->server_keeps && !has_every_change(peer);
}

bool server_lacks_values(const struct oob *oob)
{
    return server_keeps_values(oob) && oob->server.behind && !oob->server.peer;
}

void server_take_receipt(const struct peer *peer)
{
    struct oob *oob = peer->oob;
    if (peer != oob->server.peer)
        return;
    values_settle(oob, peer->flows[LANE_OWN].acknowledged);
    if (has_every_change(peer))
        oob->server.behind = false;
}

static void call(void *owner)
{
    struct oob *oob = owner;
    struct server *server = &oob->server;
    if (server->peer || server->calling || oob->failure ||
        (leave_begun(oob) && !(oob->leave.phase == LEAVE_DRAINING && server_lacks_values(oob))))
        return;
    server->calling = true;
    oob_add_peer(oob, SERVER_TICKET, oob->settings->server);
}

static void call_again(struct oob *oob)
{
    struct server *server = &oob->server;
    server->backoff = MIN(MAX(2 * server->backoff, FIRST_RETRY), RETRY_MAX);
    timer_set(&server->timer, oob_now(oob) + server->backoff);
}

static void meet(struct oob *oob, struct peer *peer)
{
    oob->server.peer = peer;
    oob->server.backoff = 0;
    oob->server.entered = 0;
    Wire__Value address = WIRE__VALUE__INIT;
    address.name = oob->name;
    address.data = (ProtobufCBinaryData){strlen(oob->listening.uri) + 1, (uint8_t *)oob->listening.uri};
    send_entry(peer, &address, false);
    values_enter_all(oob);
    values_ask_server_again(oob);
    leave_progress(oob);
}

/* A server that is away may come back, but one that refuses this process needs mending. */
void server_answered(struct oob *oob, rh_peer number, const rh_error *why)
{
    struct server *server = &oob->server;
    bool first = !server->trouble;
    server->calling = false;
    server->refuses = why->status >= RH_INVALID;
    free(server->trouble);
    server->trouble = why->status == RH_OK ? NULL : strdup(why->message);
    struct peer *peer = why->status == RH_OK ? peer_get(oob, number) : NULL;
    if (peer) {
        meet(oob, peer);
        return;
    }
    leave_progress(oob);
    if (server->refuses)
        values_fail_server_lookups(oob, why);
    if (first && !leave_begun(oob) && !oob->failure)
        log_warn(oob->log, "still trying to reach the server: %s", why->message);
    call_again(oob);
}

void server_forget_peer(struct peer *peer)
{
    struct oob *oob = peer->oob;
    if (peer != oob->server.peer)
        return;
    oob->server.peer = NULL;
    relay_end_all(oob);
    call_again(oob);
}

void oob_explain_server(const struct oob *oob, rh_error *why)
{
    const struct server *server = &oob->server;
    if (server->peer)
        return;
    error_append(why, "\n  the server at %.200s has not answered", oob->settings->server);
    if (server->calling)
        oob_explain_introduction(oob, SERVER_TICKET, why);
    else if (server->trouble)
        error_append(why, ": %s", server->trouble);
}

void server_start(struct oob *oob)
{
    if (oob->settings->server && strcmp(oob->plan.job, SERVER_JOB) != 0)
        timer_soon(&oob->server.timer);
}

void server_init(struct oob *oob)
{
    list_init(&oob->server.lookups.all);
    timer_init(&oob->server.timer, &oob->timers, call, oob);
}

void server_free(struct oob *oob)
{
    oob->server.peer = NULL;
    free(oob->server.trouble);
}
