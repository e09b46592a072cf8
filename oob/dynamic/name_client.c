#include "oob/dynamic/state.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_RETRY (20 * MILLISECOND)
#define RETRY_MAX SECOND
#define SURVEY_PAUSE_MAX (4 * SECOND) /* while it still has a server */
#define LAST_ANSWER_TIME SECOND
#define SILENCE (2200 * MILLISECOND) /* two heartbeats */

/* The start waits this long for a server that has not answered, and for one that is deciding. */
#define START_WAIT SECOND
#define START_WAIT_MAX (3 * CONTEST_TIME)

enum { SILENCE_DOUBLINGS_MAX = 3 };

/* Whether a change to kept values waits for the server to be met. */
static bool server_lacks_values(const struct oob *oob)
{
    return server_keeps_values(oob) && !oob->kvs->server && changes_are_unanswered(oob);
}

static bool is_tool(const struct oob *oob)
{
    return !strncmp(oob->job_info->job, TOOL_JOB_PREFIX, strlen(TOOL_JOB_PREFIX));
}

/* The session with the server, met or not; NULL if there is none. */
static struct peer *server_session(const struct oob *oob)
{
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (peer->session && peer->session->with_server && !peer->session->ended)
            return peer;
    return NULL;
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
    following_fail_requests(oob, why);
}

/* ---- Finding a server ---- */

static void set_due(struct oob *oob, nanos due)
{
    oob->dynamic->name_client.due = due;
    timer_hasten(&oob->dynamic->name_client.timer, due);
}

/* All members of a server meet its trouble at once, so each waits another time. */
static void back_off(struct oob *oob, nanos first, nanos most)
{
    struct name_client *client = &oob->dynamic->name_client;
    client->backoff = MIN(MAX(2 * client->backoff, first), most);
    nanos jitter =
        (nanos)(hash_add(oob->incarnation, (uint64_t)oob_now(oob)) % (uint64_t)(client->backoff / 2));
    set_due(oob, oob_now(oob) + client->backoff - jitter);
}

/* A server may be slow only because all members are calling it, so each move in a row allows more time. */
static void expect_heartbeat(struct oob *oob)
{
    const struct name_client *client = &oob->dynamic->name_client;
    set_due(oob, client->has_choices ? oob_now(oob) + (SILENCE << MIN(client->moves, SILENCE_DOUBLINGS_MAX))
                                     : NEVER);
}

static void set_trouble(struct oob *oob, const char *trouble)
{
    struct name_client *client = &oob->dynamic->name_client;
    free(client->trouble);
    client->trouble = trouble ? strdup(trouble) : NULL;
}

/* A server that is away may come back, but one that refuses this process needs mending. */
static void note_failure(struct oob *oob, const rh_error *why)
{
    struct name_client *client = &oob->dynamic->name_client;
    if (why->status == RH_BAD_CONFIG && client->start_began != NEVER)
        oob_fail(oob, why);
    if (!client->trouble && !oob->leaving && !oob->failure && !(is_tool(oob) && why->status >= RH_INVALID))
        log_warn(oob->log, "%s: %s",
                 why->status >= RH_INVALID ? "cannot use the server" : "still trying to reach the server",
                 why->message);
    client->refuses = why->status >= RH_INVALID;
    set_trouble(oob, why->message);
    leave_progress(oob);
    if (client->refuses)
        name_client_fail_waits(oob, why);
    if (!oob->failure)
        name_client_end_start(oob, &(rh_error){RH_OK, ""});
    back_off(oob, FIRST_RETRY, RETRY_MAX);
}

static void call(struct oob *oob, const char *uri)
{
    oob->dynamic->name_client.calling = true;
    oob->dynamic->name_client.has_choices |= oob->settings->server.count > 1;
    expect_heartbeat(oob);
    oob_add_peer(oob, SERVER_REQUEST_ID, uri);
}

/* The old server gets no goodbye, which would remove this process's values. */
static void move_to(struct oob *oob, const char *uri)
{
    struct name_client *client = &oob->dynamic->name_client;
    struct peer *old = server_session(oob);
    if (old) {
        rh_error why;
        error_set(&why, RH_CANCELLED, "%s: moving from %s to the server at %s", oob->label,
                  peer_name(old).text, uri);
        log_info(oob->log, "%s", why.message);
        client->moves += !client->registered;
        client->calling = false;
        session_end(old, &why, RH_OK);
    }
    call(oob, uri);
}

static void conclude_survey(struct oob *oob)
{
    struct name_client *client = &oob->dynamic->name_client;
    bool has_server = oob->kvs->server || client->calling;
    rh_error why;
    char *uri = server_list_choose(oob, oob->kvs->server ? peer_incarnation(oob->kvs->server) : 0, &why);
    server_list_end(oob);
    if (uri)
        move_to(oob, uri);
    else if (has_server && why.status != RH_BAD_CONFIG)
        back_off(oob, RETRY_MAX / 2, SURVEY_PAUSE_MAX);
    else
        note_failure(oob, &why);
    free(uri);
}

static bool may_call(const struct oob *oob)
{
    bool owes_values = server_keeps_values(oob) && changes_are_unanswered(oob);
    return !oob->failure && (!oob->leaving || (oob->job->leave.phase == LEAVE_DRAINING && owes_values));
}

static void review(void *owner)
{
    struct oob *oob = owner;
    struct name_client *client = &oob->dynamic->name_client;
    const struct server_list *list = &oob->dynamic->server_list;
    nanos now = oob_now(oob);
    if (!may_call(oob) || now < client->due) {
        server_list_end(oob);
        timer_hasten(&client->timer, may_call(oob) ? client->due : NEVER);
        return;
    }
    bool is_idle = !oob->kvs->server && !client->calling;
    if (is_idle && oob->settings->server.count == 1 && !list->servers) {
        call(oob, oob->settings->server.items[0]);
        return;
    }
    if (!list->servers)
        server_list_begin(oob);
    if (now >= server_list_due(oob))
        conclude_survey(oob);
    else
        timer_hasten(&client->timer, server_list_due(oob));
}

/* ---- Being its member ---- */

static void meet(struct oob *oob, struct peer *peer)
{
    struct name_client *client = &oob->dynamic->name_client;
    oob->kvs->server = peer;
    client->has_choices = peer->session && peer->session->shares_directory;
    expect_heartbeat(oob);
    name_client_send_clock(peer);
    Wire__Register registration = WIRE__REGISTER__INIT;
    registration.session = ++client->meetings;
    registration.uri = is_tool(oob) ? "" : oob->listening->uri;
    registration.started_at = client->started_at;
    flows_send(peer, ROUTED(REGISTRATION, .registration = &registration));
    changes_send_all(oob, peer->session ? peer->session->directory : peer_incarnation(peer));
    lookups_resend_to_server(oob);
    following_resend(oob);
    leave_progress(oob);
}

void name_client_answered(struct oob *oob, rh_peer number, const rh_error *why)
{
    struct name_client *client = &oob->dynamic->name_client;
    if (!client->calling)
        return;
    client->calling = false;
    struct peer *peer = why->status == RH_OK ? peer_get(oob, number) : NULL;
    if (peer)
        meet(oob, peer);
    else
        note_failure(oob, why);
}

/* A process whose name another has would run on unseen, so it fails. */
void name_client_take_registered(struct peer *peer, const Wire__Failure *answer)
{
    struct oob *oob = peer->oob;
    struct name_client *client = &oob->dynamic->name_client;
    if (peer != oob->kvs->server)
        return;
    rh_error why;
    error_set(&why, failure_status(answer->status), "%s: %s", oob->label, answer->text);
    if (answer->status == RH_BAD_CONFIG) {
        oob_fail(oob, &why);
    } else if (answer->status != RH_OK) {
        note_failure(oob, &why);
        if (peer->session)
            session_end(peer, &why, RH_OK);
    } else {
        client->registered = true;
        client->refuses = false;
        client->backoff = 0;
        client->moves = 0;
        set_trouble(oob, NULL);
        name_client_end_start(oob, &(rh_error){RH_OK, ""});
    }
}

void name_client_take_heartbeat(struct peer *peer, const Wire__Failure *heartbeat)
{
    struct oob *oob = peer->oob;
    struct name_client *client = &oob->dynamic->name_client;
    if (peer != oob->kvs->server)
        return;
    bool was_well = !client->trouble;
    set_trouble(oob, heartbeat->status == RH_OK ? NULL : heartbeat->text);
    if (heartbeat->status == RH_OK)
        client->backoff = 0;
    else if (was_well)
        back_off(oob, RETRY_MAX / 2, SURVEY_PAUSE_MAX);
    name_client_hear(peer);
}

void name_client_hear(struct peer *peer)
{
    if (peer == peer->oob->kvs->server && !peer->oob->dynamic->name_client.trouble)
        expect_heartbeat(peer->oob);
}

void name_client_forget_peer(struct peer *peer)
{
    struct oob *oob = peer->oob;
    if (peer != oob->kvs->server)
        return;
    oob->kvs->server = NULL;
    if (oob->dynamic->name_client.registered)
        oob->dynamic->name_client.backoff = 0;
    oob->dynamic->name_client.registered = false;
    lookup_cache_drop_owners(oob, RH_ANY_PEER, RH_ANY_PEER);
    relay_end_all(oob);
    back_off(oob, FIRST_RETRY, RETRY_MAX);
}

bool oob_has_server(const struct oob *oob, bool *registered)
{
    const struct name_client *client = &oob->dynamic->name_client;
    *registered = client->registered && oob->kvs->server->connection && !client->trouble;
    return server_is_wanted(oob);
}

void oob_explain_server(const struct oob *oob, rh_error *why)
{
    const struct name_client *client = &oob->dynamic->name_client;
    const struct string_list *servers = &oob->settings->server;
    if (oob->kvs->server && client->trouble)
        error_append(why, "\n  %s says: %s", peer_name(oob->kvs->server).text, client->trouble);
    if (oob->kvs->server || !servers->count)
        return;
    if (servers->count == 1)
        error_append(why, "\n  the server at %.200s has not answered", servers->items[0]);
    else
        error_append(why, "\n  none of the %zu servers has answered", servers->count);

    /* A call that has ended has tried every address, and the present one may only just have begun. */
    const char *addresses = client->trouble ? strchr(client->trouble, '\n') : NULL;
    if (addresses)
        error_append(why, "%s", addresses);
    else if (client->calling)
        oob_explain_connect(oob, SERVER_REQUEST_ID, why);
    else if (oob->dynamic->server_list.servers)
        server_list_explain(oob, why);
    else if (client->trouble)
        error_append(why, ": %s", client->trouble);
}

/* ---- Starting and leaving ---- */

bool name_client_end_start(struct oob *oob, const rh_error *why)
{
    struct name_client *client = &oob->dynamic->name_client;
    if (client->start_began == NEVER)
        return false;
    client->start_began = NEVER;
    timer_stop(&client->start_timer);
    oob->callbacks.joined(oob->callbacks.user, why);
    return true;
}

static void review_start(void *owner)
{
    struct oob *oob = owner;
    struct name_client *client = &oob->dynamic->name_client;
    const struct peer *server = server_session(oob);
    bool is_deciding = oob->kvs->server || oob->dynamic->server_list.servers ||
                       (server && server->control->heard > server->session->unconnected_since);
    if (oob->failure)
        return;
    if (is_deciding && !client->trouble && oob_now(oob) < client->start_began + START_WAIT_MAX)
        timer_set(&client->start_timer, oob_now(oob) + START_WAIT / 4);
    else
        name_client_end_start(oob, &(rh_error){RH_OK, ""});
}

void name_client_start(struct oob *oob)
{
    struct name_client *client = &oob->dynamic->name_client;
    client->started_at = oob_real_time(oob);
    client->start_began = oob_now(oob);
    if (server_is_wanted(oob))
        set_due(oob, 0);
    if (server_is_wanted(oob) && !is_tool(oob))
        timer_set(&client->start_timer, client->start_began + START_WAIT);
    else
        name_client_end_start(oob, &(rh_error){RH_OK, ""});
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

void name_client_init(struct oob *oob)
{
    struct name_client *client = &oob->dynamic->name_client;
    client->start_began = NEVER;
    timer_init(&client->timer, &oob->timers, review, oob);
    timer_init(&client->start_timer, &oob->timers, review_start, oob);
}

void name_client_free(struct oob *oob)
{
    oob->kvs->server = NULL;
    server_list_free(oob);
    free(oob->dynamic->name_client.trouble);
}
