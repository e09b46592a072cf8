#include "oob/dynamic/state.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_RETRY (20 * MILLISECOND)
#define RETRY_MAX (2 * SECOND)
#define LAST_ANSWER_TIME SECOND

/* Whether a change to kept values waits for the server to be met. */
static bool server_lacks_values(const struct oob *oob)
{
    return server_keeps_values(oob) && !oob->kvs->server && changes_are_unanswered(oob);
}

void name_client_send_clock(struct peer *peer)
{
    if (peer == peer->oob->kvs->server && peer->session)
        control_send(peer, MESSAGE(CLOCK, .clock = oob_real_time(peer->oob)));
}

void name_client_fail_waits(struct oob *oob, const rh_error *why)
{
    lookups_fail(oob, &oob->kvs->server_lookups, why);
    changes_fail_waiters(oob, why);
}

static void call(void *owner)
{
    struct oob *oob = owner;
    struct name_client *client = &oob->dynamic->name_client;
    if (oob->kvs->server || client->calling || oob->failure ||
        (oob->leaving && !(oob->job->leave.phase == LEAVE_DRAINING && server_lacks_values(oob))))
        return;
    client->calling = true;
    oob_add_peer(oob, SERVER_REQUEST_ID, oob->settings->server);
}

static void call_again(struct oob *oob)
{
    struct name_client *client = &oob->dynamic->name_client;
    client->backoff = MIN(MAX(2 * client->backoff, FIRST_RETRY), RETRY_MAX);
    timer_set(&client->timer, oob_now(oob) + client->backoff);
}

static void meet(struct oob *oob, struct peer *peer)
{
    oob->kvs->server = peer;
    oob->dynamic->name_client.backoff = 0;
    name_client_send_clock(peer);
    Wire__Entry uri = WIRE__ENTRY__INIT;
    uri.name = oob->name;
    uri.data = (ProtobufCBinaryData){strlen(oob->listening->uri) + 1, (uint8_t *)oob->listening->uri};
    uri.made_at = oob->dynamic->name_client.started_at;
    flows_send(peer, ROUTED(ENTRY, .entry = &uri));
    changes_send_all(oob);
    lookups_resend_to_server(oob);
    leave_progress(oob);
}

/* A server that is away may come back, but one that refuses this process needs mending. */
void name_client_answered(struct oob *oob, rh_peer number, const rh_error *why)
{
    struct name_client *client = &oob->dynamic->name_client;
    bool first = !client->trouble;
    client->calling = false;
    client->refuses = why->status >= RH_INVALID;
    free(client->trouble);
    client->trouble = why->status == RH_OK ? NULL : strdup(why->message);
    struct peer *peer = why->status == RH_OK ? peer_get(oob, number) : NULL;
    if (peer) {
        meet(oob, peer);
        return;
    }
    leave_progress(oob);
    if (client->refuses)
        name_client_fail_waits(oob, why);
    if (first && !oob->leaving && !oob->failure)
        log_warn(oob->log, "still trying to reach the server: %s", why->message);
    call_again(oob);
}

void name_client_forget_peer(struct peer *peer)
{
    struct oob *oob = peer->oob;
    if (peer != oob->kvs->server)
        return;
    oob->kvs->server = NULL;
    lookup_cache_drop_owners(oob, RH_ANY_PEER, RH_ANY_PEER);
    relay_end_all(oob);
    call_again(oob);
}

void oob_explain_server(const struct oob *oob, rh_error *why)
{
    const struct name_client *client = &oob->dynamic->name_client;
    if (oob->kvs->server)
        return;
    error_append(why, "\n  the server at %.200s has not answered", oob->settings->server);
    if (client->calling)
        oob_explain_connect(oob, SERVER_REQUEST_ID, why);
    else if (client->trouble)
        error_append(why, ": %s", client->trouble);
}

/* Values that end with this process are not worth a long wait, but a refusal of one should be heard. */
nanos name_client_drain_until(const struct oob *oob)
{
    const struct leave *leave = &oob->job->leave;
    if (!changes_are_unanswered(oob) || oob->failure)
        return 0;
    if (oob->kvs->server)
        return server_keeps_values(oob) ? leave->deadline
                                        : MIN(leave->began + LAST_ANSWER_TIME, leave->deadline);
    if (!server_keeps_values(oob) || oob->dynamic->name_client.refuses)
        return 0;
    return MIN(leave->began + oob->settings->timeouts.peer, leave->deadline);
}

void name_client_judge_unmet(const struct oob *oob, rh_error *why)
{
    if (!server_lacks_values(oob))
        return;
    error_set(why, RH_PEER_UNREACHABLE, "%s: the server may lack the values that it was to keep", oob->label);
    oob_explain_server(oob, why);
}

void name_client_judge_drain(const struct oob *oob, rh_error *why)
{
    if (oob->kvs->changes.refusal.status != RH_OK)
        *why = oob->kvs->changes.refusal;
    else if (!oob->kvs->server)
        name_client_judge_unmet(oob, why);
    else if (server_keeps_values(oob) && changes_are_unanswered(oob))
        error_set(why, RH_TIMEOUT, "%s: left before %s had answered for the values that it was to keep",
                  oob->label, peer_name(oob->kvs->server).text);
}

void name_client_start(struct oob *oob)
{
    oob->dynamic->name_client.started_at = oob_real_time(oob);
    if (server_is_wanted(oob))
        timer_soon(&oob->dynamic->name_client.timer);
}

void name_client_init(struct oob *oob)
{
    timer_init(&oob->dynamic->name_client.timer, &oob->timers, call, oob);
}

void name_client_free(struct oob *oob)
{
    oob->kvs->server = NULL;
    free(oob->dynamic->name_client.trouble);
}
