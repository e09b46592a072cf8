#include "oob/dynamic/state.h"

#include <stdlib.h>
#include <string.h>

#define GOODBYE_TIME SECOND
#define RECHECK (100 * MILLISECOND)
#define PING_PAUSE SECOND
#define HOST_ANSWER_TIME SECOND /* a contest's, for a process that may be stopped */

static void review(void *owner);

static bool is_rank(const struct peer *peer)
{
    return peer->number < peer->oob->size;
}

struct peer *session_find(const struct oob *oob, const char *job, uint32_t rank)
{
    struct peer *peer = strcmp(job, oob->job_info->job)
                            ? map_get(&oob->dynamic->sessions.by_name, map_name_key(job, rank))
                            : peer_find(oob, rank);
    return peer && peer->session ? peer : NULL;
}

rh_status sessions_check_room(const struct oob *oob, rh_error *why)
{
    int most = oob->settings->limits.peers;
    if (oob->dynamic->sessions.by_name.count < (size_t)most)
        return RH_OK;
    return error_set(why, RH_LIMIT,
                     "%s already knows %d processes outside its job; limits.peers sets how many it may",
                     oob->label, most);
}

struct peer *session_begin(struct oob *oob, const char *job, uint32_t rank, struct uri *given)
{
    struct sessions *all = &oob->dynamic->sessions;
    struct session *session = oob_allocate(oob, sizeof *session);
    rh_peer number = strcmp(job, oob->job_info->job) ? oob->size + (rh_peer)all->last_own : rank;
    struct peer *peer = session ? peer_new(oob, number) : NULL;
    if (!peer) {
        free(session);
        free(given);
        return NULL;
    }
    text_copy(session->job, sizeof session->job, job);
    session->own = ++all->last_own;
    session->unconnected_since = NEVER;
    session->probed_at = NEVER;
    session->troubled_since = NEVER;
    list_init(&session->connect_requests);
    timer_init(&session->timer, &oob->timers, review, peer);
    all->count++;
    peer->session = session;
    peer->job = session->job;
    peer->rank = rank;
    peer->given = given;
    if (*job && !is_rank(peer) && !map_put(&all->by_name, map_name_key(job, rank), peer))
        oob_out_of_memory(oob);
    session_progress(peer);
    return peer;
}

void session_readdress(struct peer *peer, struct uri *given)
{
    free(peer->given);
    peer->given = given;
    dial_start_over(peer->control);
    dial_start_over(peer->rails);
}

static struct peer *expect_rank(struct oob *oob, uint32_t rank)
{
    struct uri *entry = NULL;
    if (uri_parse(oob->settings->peers.items[rank], &entry, NULL) == RH_OK)
        return session_begin(oob, oob->job_info->job, rank, entry);
    oob_out_of_memory(oob);
    return NULL;
}

rh_status sessions_open_job(struct oob *oob, rh_error *why)
{
    for (uint32_t rank = 0; rank < oob->size; rank++)
        if (rank != oob->rank && !expect_rank(oob, rank))
            return error_no_memory(why);
    return RH_OK;
}

/* ---- Ending ---- */

static void send_goodbye(struct peer *peer)
{
    Wire__Failure goodbye = WIRE__FAILURE__INIT;
    goodbye.status = peer->session->goodbye;
    control_send(peer, MESSAGE(FAILURE, .failure = &goodbye));
}

void session_end(struct peer *peer, const rh_error *why, rh_status goodbye)
{
    struct oob *oob = peer->oob;
    struct session *session = peer->session;
    if (session->ended)
        return;
    session->ended = true;
    session->ended_at = oob_now(oob);
    session->goodbye = session->met ? goodbye : RH_OK;
    successor_stop(peer);
    peer_stop_routing(peer, why);
    peer_unlist(peer);
    if (!is_rank(peer) && *peer->job)
        map_remove(&oob->dynamic->sessions.by_name, map_name_key(peer->job, peer->rank));
    if (session->goodbye != RH_OK)
        send_goodbye(peer);
    timer_soon(&session->timer);

    struct peer *next = is_rank(peer) && !oob->leaving && !oob->failure ? expect_rank(oob, peer->rank) : NULL;
    if (next)
        next->session->absence = peer->final_status;
    connect_requests_fail(peer, why);
}

/* The server comes last, since other goodbyes may go by way of it. */
void sessions_leave(struct oob *oob)
{
    rh_error why;
    error_set(&why, RH_CANCELLED, "%s is leaving", oob->label);
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (peer->session && peer != oob->kvs->server)
            session_end(peer, &why, RH_PEER_LEFT);
    if (oob->kvs->server && oob->kvs->server->session)
        session_end(oob->kvs->server, &why, RH_PEER_LEFT);
}

void session_refused(struct peer *peer, const rh_error *why)
{
    if (why->status == RH_BAD_CONFIG && is_rank(peer) && !peer->session->met) {
        callers_complain(peer->oob, why);
        return;
    }
    if (peer->session->met || !is_rank(peer))
        session_end(peer, why, RH_OK);
    session_hung_up(peer);
}

void session_hung_up(struct peer *peer)
{
    peer->session->goodbye = RH_OK;
    session_progress(peer);
}

void session_free(struct peer *peer)
{
    if (!peer->session)
        return;
    connect_requests_free(&peer->session->connect_requests);
    timer_stop(&peer->session->timer);
    free(peer->session);
    peer->oob->dynamic->sessions.count--;
}

/* ---- Judging. These return when to look again. ---- */

static nanos await_hang_up(struct peer *peer, nanos now)
{
    struct oob *oob = peer->oob;
    nanos deadline = peer->session->ended_at + GOODBYE_TIME;
    if (peer->session->goodbye != RH_OK && now < deadline && !dial_proves_death(peer->control))
        return deadline;
    control_need(peer, peer->needs, false);
    control_drop(peer, 0);
    peer_free(peer);
    leave_progress(oob);
    return NEVER;
}

static void give_final_status(struct peer *peer, rh_status status)
{
    struct oob *oob = peer->oob;
    rh_error why;
    if (status == RH_PEER_LOST) {
        error_set(&why, status, "%s: %s is lost: it ended without leaving", oob->label, peer_name(peer).text);
    } else {
        peer->session->timed_out = true;
        error_set(&why, status, "%s: cannot reach %s", oob->label, peer_name(peer).text);
        dial_explain(peer->control, &why);
    }
    session_end(peer, &why, RH_OK);
}

static void end_for_death(struct peer *peer)
{
    if (peer->session->met)
        peer_report_death(peer->oob, peer->number);
    give_final_status(peer, peer->session->met ? RH_PEER_LOST : RH_PEER_UNREACHABLE);
}

/* A relay may have dropped the ping, or its answer. */
static nanos ask_again(struct peer *peer, nanos now)
{
    if (!peer->connection->backlog)
        control_signal(peer, WIRE__MESSAGE__BODY_PING);
    return now + PING_PAUSE;
}

/* A stopped process cannot answer, but its host does. */
static bool has_host_answered(const struct peer *peer)
{
    struct connection *connection = peer->connection;
    if (!connection)
        return dial_finds_host(peer->control);
    return !peer->proxied && connection->calls->in_transit && !connection->backlog &&
           !connection->calls->in_transit(connection);
}

/* Nothing can prove the death of a host that has lost power, so silence has to do. */
static nanos judge_contest(struct peer *peer, nanos now)
{
    struct session *session = peer->session;
    if (session->probed_at == NEVER || session->answered)
        return NEVER;
    session->answered = now >= session->probed_at + HOST_ANSWER_TIME && has_host_answered(peer);
    if (!session->answered && now >= session->probed_at + CONTEST_TIME)
        successor_replace(peer);
    return now + RECHECK;
}

/* A rank that has not come is waited for without end, unless something is on its way to it. */
static nanos judge(struct peer *peer, nanos now)
{
    struct session *session = peer->session;
    struct dial *dial = peer->control;
    bool expected = is_rank(peer) && !session->met;
    if (peer->connection && !list_empty(&session->connect_requests)) {
        session->unconnected_since = NEVER;
        return ask_again(peer, now);
    }
    if (peer->connection ||
        (expected && list_empty(&peer->routing->deliveries) && list_empty(&session->connect_requests))) {
        session->unconnected_since = NEVER;
        return NEVER;
    }
    if (session->unconnected_since == NEVER) {
        session->unconnected_since = now;
        dial->heard = session->met ? dial->heard : now;
    }
    bool settled = !expected && now >= session->unconnected_since + DEATH_GRACE;
    if (!expected && !session->met && dial_refusal(dial) != RH_OK)
        give_final_status(peer, dial_refusal(dial));
    else if (settled && dial_proves_death(dial))
        end_for_death(peer);
    else if (now >= MAX(dial->heard + peer->oob->settings->timeouts.peer,
                        session->unconnected_since + DEATH_GRACE) &&
             !dial_finds_host(dial) && list_empty(&dial->queued))
        give_final_status(peer, RH_PEER_UNREACHABLE);
    return now + RECHECK;
}

static void review(void *owner)
{
    struct peer *peer = owner;
    struct session *session = peer->session;
    if (!session->ended && !peer->oob->joined)
        return;
    if (!session->ended)
        control_need(peer, NEED_DIRECT, true);
    nanos now = oob_now(peer->oob);
    if (!session->ended)
        timer_hasten(&session->timer, successor_review(peer, now));
    if (!session->ended)
        timer_hasten(&session->timer, judge_contest(peer, now));
    nanos next = session->ended ? await_hang_up(peer, now) : judge(peer, now);
    if (next != NEVER)
        timer_hasten(&session->timer, next);
}

void session_progress(struct peer *peer)
{
    if (peer->session)
        timer_soon(&peer->session->timer);
}

/* ---- Meeting ---- */

/* An answer that nobody has come back for says nothing about now. */
enum claim session_contest(struct peer *peer)
{
    struct session *session = peer->session;
    nanos now = oob_now(peer->oob);
    bool is_open =
        session->probed_at != NEVER && (!session->answered || now < session->probed_at + 2 * CONTEST_TIME);
    if (is_open && session->answered) {
        session->probed_at = NEVER;
        return CLAIM_DUPLICATE;
    }
    if (is_open && peer->connection && peer->connection->calls->in_transit)
        return CLAIM_PENDING;
    session->probed_at = is_open ? session->probed_at : now;
    session->answered = false;
    control_doubt(peer);
    control_signal(peer, WIRE__MESSAGE__BODY_PING);
    session_progress(peer);
    return CLAIM_PENDING;
}

void session_meet(struct peer *peer, uint64_t theirs)
{
    struct session *session = peer->session;
    if (session->met || session->ended)
        return;
    session->met = true;
    session->theirs = theirs;
    session->met_at = oob_real_time(peer->oob);
    peer->oob->callbacks.peer_met(peer->oob->callbacks.user, peer->number, peer_name(peer).text);
}

struct peer *session_accept(struct oob *oob, struct peer *known, const Wire__Hello *hello)
{
    if (known && known->session->met && hello->session != known->session->theirs) {
        rh_error why;
        error_set(&why, RH_PEER_UNREACHABLE, "%s: %s had given up on this process, and has called anew",
                  oob->label, peer_name(known).text);
        session_end(known, &why, RH_OK);
        known = session_find(oob, hello->job, hello->rank);
    }
    struct peer *peer = known ? known : session_begin(oob, hello->job, hello->rank, NULL);
    if (peer && !peer->card)
        peer_set_card(peer, hello->card);
    if (!peer || !peer->card)
        return NULL;
    session_meet(peer, hello->session);
    return peer;
}

/* Its card has more addresses than were given for it, and dials that waited for those can now begin. */
void session_connected(struct peer *peer)
{
    struct session *session = peer->session;
    if (!session)
        return;
    if (session->goodbye != RH_OK)
        send_goodbye(peer);
    if (session->ended)
        return;
    if (!session->has_connected)
        dial_start_over(peer->control);
    session->has_connected = true;
    session->answered = true;
    timer_soon(&peer->rails->timer);
    sockets_progress(peer);
    name_client_send_clock(peer);
    flows_send_card(peer);
    connect_requests_succeed(peer);
}

static void take_goodbye(struct peer *peer, const Wire__Failure *goodbye)
{
    rh_error told;
    if (goodbye->status == RH_PEER_LEFT)
        error_set(&told, RH_PEER_LEFT, "%s has left", peer_name(peer).text);
    else
        rails_describe_drop(peer_name(peer).text, failure_status(goodbye->status), &told);
    rh_error why;
    error_set(&why, told.status, "%s: %s", peer->oob->label, told.message);
    session_end(peer, &why, RH_OK);
    session_hung_up(peer);
}

void session_take(struct peer *peer, const Wire__Message *message)
{
    if (message->body_case == WIRE__MESSAGE__BODY_FAILURE) {
        take_goodbye(peer, message->failure);
    } else if (peer->session->ended) {
        return;
    } else if (message->body_case == WIRE__MESSAGE__BODY_SEGMENT) {
        name_client_hear(peer);
        route_take(peer, message->segment);
    } else if (message->body_case == WIRE__MESSAGE__BODY_RELAYED) {
        relay_take(peer, message->relayed);
    } else if (message->body_case == WIRE__MESSAGE__BODY_HEARTBEAT) {
        name_client_take_heartbeat(peer, message->heartbeat);
    } else if (message->body_case == WIRE__MESSAGE__BODY_ASK_CLOCK) {
        name_client_send_clock(peer);
    } else if (message->body_case == WIRE__MESSAGE__BODY_PING) {
        control_signal(peer, WIRE__MESSAGE__BODY_PONG);
    } else if (message->body_case == WIRE__MESSAGE__BODY_PONG) {
        peer->session->answered = true;
        connect_requests_succeed(peer);
    }
}
