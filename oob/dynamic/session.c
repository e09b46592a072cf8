#include "oob/dynamic/state.h"

#include <stdlib.h>
#include <string.h>

#define FAREWELL_TIME SECOND
#define RECHECK (100 * MILLISECOND)
#define PING_PAUSE SECOND

static void review(void *owner);

static bool is_rank(const struct peer *peer)
{
    return peer->number < peer->oob->size;
}

/* The hash only has to tell apart names that holders of the key choose. */
static struct map_key key_of(const char *job, uint32_t rank)
{
    return map_key(bytes_hash(job, strlen(job)), rank);
}

struct peer *association_find(const struct oob *oob, const char *job, uint32_t rank)
{
    struct peer *peer = strcmp(job, oob->plan->job)
                            ? map_get(&oob->dynamic->associations.by_name, key_of(job, rank))
                            : peer_find(oob, rank);
    return peer && peer->association ? peer : NULL;
}

rh_status associations_check_room(const struct oob *oob, rh_error *why)
{
    int most = oob->settings->limits.peers;
    if (oob->dynamic->associations.by_name.count < (size_t)most)
        return RH_OK;
    return error_set(why, RH_LIMIT,
                     "%s already knows %d processes outside its job; limits.peers sets how many it may",
                     oob->label, most);
}

struct peer *association_begin(struct oob *oob, const char *job, uint32_t rank, struct uri *given)
{
    struct associations *all = &oob->dynamic->associations;
    struct association *association = oob_allocate(oob, sizeof *association);
    rh_peer number = strcmp(job, oob->plan->job) ? oob->size + (rh_peer)all->last_own : rank;
    struct peer *peer = association ? peer_new(oob, number) : NULL;
    if (!peer) {
        free(association);
        free(given);
        return NULL;
    }
    text_copy(association->job, sizeof association->job, job);
    association->own = ++all->last_own;
    association->unconnected_since = NEVER;
    list_init(&association->introductions);
    timer_init(&association->timer, &oob->timers, review, peer);
    all->count++;
    peer->association = association;
    peer->job = association->job;
    peer->rank = rank;
    peer->given = given;
    if (*job && !is_rank(peer) && !map_put(&all->by_name, key_of(job, rank), peer))
        oob_out_of_memory(oob);
    association_progress(peer);
    return peer;
}

static struct peer *expect_rank(struct oob *oob, uint32_t rank)
{
    struct uri *entry = NULL;
    if (uri_parse(oob->settings->peers.items[rank], &entry, NULL) == RH_OK)
        return association_begin(oob, oob->plan->job, rank, entry);
    oob_out_of_memory(oob);
    return NULL;
}

rh_status associations_open_job(struct oob *oob, rh_error *why)
{
    for (uint32_t rank = 0; rank < oob->size; rank++)
        if (rank != oob->rank && !expect_rank(oob, rank))
            return error_no_memory(why);
    return RH_OK;
}

/* ---- Ending ---- */

static void send_farewell(struct peer *peer)
{
    Wire__Failure farewell = WIRE__FAILURE__INIT;
    farewell.status = peer->association->farewell;
    control_send(peer, MESSAGE(FAILURE, .failure = &farewell));
}

void association_end(struct peer *peer, const rh_error *why, rh_status farewell)
{
    struct oob *oob = peer->oob;
    struct association *association = peer->association;
    if (association->ended)
        return;
    association->ended = true;
    association->ended_at = oob_now(oob);
    association->farewell = association->met ? farewell : RH_OK;
    peer_silence(peer, why);
    peer_unlist(peer);
    if (!is_rank(peer) && *peer->job)
        map_remove(&oob->dynamic->associations.by_name, key_of(peer->job, peer->rank));
    if (association->farewell != RH_OK)
        send_farewell(peer);
    timer_soon(&association->timer);

    struct peer *next = is_rank(peer) && !oob->leaving && !oob->failure ? expect_rank(oob, peer->rank) : NULL;
    if (next)
        next->association->absence = peer->verdict;
    introductions_fail(peer, why);
}

/* The server comes last, since other farewells may go by way of it. */
void associations_leave(struct oob *oob)
{
    rh_error why;
    error_set(&why, RH_CANCELLED, "%s is leaving", oob->label);
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (peer->association && peer != oob->kvs->server)
            association_end(peer, &why, RH_PEER_LEFT);
    if (oob->kvs->server && oob->kvs->server->association)
        association_end(oob->kvs->server, &why, RH_PEER_LEFT);
}

void association_refused(struct peer *peer, const rh_error *why)
{
    if (why->status == RH_BAD_CONFIG && is_rank(peer) && !peer->association->met) {
        callers_complain(peer->oob, why);
        return;
    }
    if (peer->association->met || !is_rank(peer))
        association_end(peer, why, RH_OK);
    association_hung_up(peer);
}

void association_hung_up(struct peer *peer)
{
    peer->association->farewell = RH_OK;
    association_progress(peer);
}

void association_free(struct peer *peer)
{
    if (!peer->association)
        return;
    introductions_free(&peer->association->introductions);
    timer_stop(&peer->association->timer);
    free(peer->association);
    peer->oob->dynamic->associations.count--;
}

/* ---- Judging. These return when to look again. ---- */

static nanos await_hang_up(struct peer *peer, nanos now)
{
    struct oob *oob = peer->oob;
    nanos deadline = peer->association->ended_at + FAREWELL_TIME;
    if (peer->association->farewell != RH_OK && now < deadline && !dial_proves_death(peer->control))
        return deadline;
    control_need(peer, peer->needs, false);
    control_drop(peer, 0);
    peer_free(peer);
    leave_progress(oob);
    return NEVER;
}

static void give_verdict(struct peer *peer, rh_status status)
{
    struct oob *oob = peer->oob;
    rh_error why;
    if (status == RH_PEER_LOST) {
        error_set(&why, status, "%s: %s is lost: it ended without leaving", oob->label, peer_name(peer).text);
    } else {
        error_set(&why, status, "%s: cannot reach %s", oob->label, peer_name(peer).text);
        dial_explain(peer->control, &why);
    }
    association_end(peer, &why, RH_OK);
}

/* A relay may have dropped the ping, or its answer. */
static nanos ask_again(struct peer *peer, nanos now)
{
    if (!peer->connection->backlog)
        control_signal(peer, WIRE__MESSAGE__BODY_PING);
    return now + PING_PAUSE;
}

/* A rank that has not come is waited for without end, unless something is on its way to it. A peer whose name
 * another claims gets only the time to call again, since behind a firewall nothing can prove its death. */
static nanos judge(struct peer *peer, nanos now)
{
    struct association *association = peer->association;
    struct dial *dial = peer->control;
    bool expected = is_rank(peer) && !association->met;
    if (peer->connection && !list_empty(&association->introductions)) {
        association->unconnected_since = NEVER;
        return ask_again(peer, now);
    }
    if (peer->connection ||
        (expected && list_empty(&peer->routing->deliveries) && list_empty(&association->introductions))) {
        association->unconnected_since = NEVER;
        return NEVER;
    }
    if (association->unconnected_since == NEVER) {
        association->unconnected_since = now;
        dial->heard = association->met ? dial->heard : now;
    }
    bool settled = !expected && now >= association->unconnected_since + DEATH_GRACE;
    if (!expected && !association->met && dial_refusal(dial) != RH_OK)
        give_verdict(peer, dial_refusal(dial));
    else if (settled && dial_proves_death(dial))
        give_verdict(peer, association->met ? RH_PEER_LOST : RH_PEER_UNREACHABLE);
    else if (association->probed && now >= association->unconnected_since + peer->oob->platform->patience &&
             !dial_finds_host(dial))
        give_verdict(peer, RH_PEER_LOST);
    else if (now >= MAX(dial->heard + peer->oob->settings->timeouts.peer,
                        association->unconnected_since + DEATH_GRACE) &&
             !dial_finds_host(dial) && list_empty(&dial->queued))
        give_verdict(peer, RH_PEER_UNREACHABLE);
    return now + RECHECK;
}

static void review(void *owner)
{
    struct peer *peer = owner;
    struct association *association = peer->association;
    if (!association->ended && !peer->oob->joined)
        return;
    if (!association->ended)
        control_need(peer, NEED_DIRECT, true);
    nanos now = oob_now(peer->oob);
    nanos next = association->ended ? await_hang_up(peer, now) : judge(peer, now);
    if (next != NEVER)
        timer_hasten(&association->timer, next);
}

void association_progress(struct peer *peer)
{
    if (peer->association)
        timer_soon(&peer->association->timer);
}

/* ---- Meeting ---- */

enum claim association_contest(struct peer *peer)
{
    struct association *association = peer->association;
    if (association->probed && association->answered) {
        association->probed = false;
        return CLAIM_TWIN;
    }
    association->probed = true;
    association->answered = false;
    control_doubt(peer);
    control_signal(peer, WIRE__MESSAGE__BODY_PING);
    return CLAIM_PENDING;
}

void association_meet(struct peer *peer, uint64_t theirs)
{
    struct association *association = peer->association;
    if (association->met || association->ended)
        return;
    association->met = true;
    association->theirs = theirs;
    peer->oob->callbacks.peer_met(peer->oob->callbacks.user, peer->number, peer_name(peer).text);
}

struct peer *association_accept(struct oob *oob, struct peer *known, const Wire__Hello *hello)
{
    if (known && known->association->met && hello->association != known->association->theirs) {
        rh_error why;
        error_set(&why, RH_PEER_UNREACHABLE, "%s: %s had given up on this process, and has called anew",
                  oob->label, peer_name(known).text);
        association_end(known, &why, RH_OK);
        known = association_find(oob, hello->job, hello->rank);
    }
    struct peer *peer = known ? known : association_begin(oob, hello->job, hello->rank, NULL);
    if (peer && !peer->card)
        peer_set_card(peer, hello->card);
    if (!peer || !peer->card)
        return NULL;
    association_meet(peer, hello->association);
    return peer;
}

/* Its card has more addresses than were given for it, and dials that waited for those can now begin. */
void association_connected(struct peer *peer)
{
    struct association *association = peer->association;
    if (!association)
        return;
    if (association->farewell != RH_OK)
        send_farewell(peer);
    if (association->ended)
        return;
    if (!association->has_connected)
        dial_start_over(peer->control);
    association->has_connected = true;
    association->probed = false;
    timer_soon(&peer->rails->timer);
    sockets_progress(peer);
    server_send_clock(peer);
    flows_send_card(peer);
    introductions_succeed(peer);
}

static void take_farewell(struct peer *peer, const Wire__Failure *farewell)
{
    rh_error told;
    if (farewell->status == RH_PEER_LEFT)
        error_set(&told, RH_PEER_LEFT, "%s has left", peer_name(peer).text);
    else
        rails_describe_drop(peer_name(peer).text, failure_status(farewell->status), &told);
    rh_error why;
    error_set(&why, told.status, "%s: %s", peer->oob->label, told.message);
    association_end(peer, &why, RH_OK);
    association_hung_up(peer);
}

void association_take(struct peer *peer, const Wire__Message *message)
{
    if (message->body_case == WIRE__MESSAGE__BODY_FAILURE) {
        take_farewell(peer, message->failure);
    } else if (peer->association->ended) {
        return;
    } else if (message->body_case == WIRE__MESSAGE__BODY_SEGMENT) {
        route_take(peer, message->segment);
    } else if (message->body_case == WIRE__MESSAGE__BODY_RELAYED) {
        relay_take(peer, message->relayed);
    } else if (message->body_case == WIRE__MESSAGE__BODY_CLOCK) {
        directory_take_clock(peer, message->clock);
    } else if (message->body_case == WIRE__MESSAGE__BODY_ASK_CLOCK) {
        server_send_clock(peer);
    } else if (message->body_case == WIRE__MESSAGE__BODY_PING) {
        control_signal(peer, WIRE__MESSAGE__BODY_PONG);
    } else if (message->body_case == WIRE__MESSAGE__BODY_PONG) {
        peer->association->answered = true;
        introductions_succeed(peer);
    }
}
