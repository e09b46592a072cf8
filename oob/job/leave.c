#include "oob/state.h"

#define LINGER (100 * MILLISECOND) /* since the last rank left */
#define LINGER_MAX SECOND
#define ANSWER_TIME SECOND /* a parent that is stopped finds the request when it goes on */
#define HEALING_TIME (5 * SECOND)
#define HANG_UP_TIME (250 * MILLISECOND)
#define RECHECK MILLISECOND
#define TRANSIT_RECHECK (10 * MILLISECOND)

bool leave_begun(const struct oob *oob)
{
    return oob->leave.phase != LEAVE_NOT_BEGUN;
}

bool leave_is_final(const struct oob *oob)
{
    return oob->leave.phase >= LEAVE_PARTING;
}

void leave_progress(struct oob *oob)
{
    if (leave_begun(oob))
        timer_soon(&oob->leave.timer);
}

void leave_others_go(struct oob *oob)
{
    struct leave *leave = &oob->leave;
    if (leave->phase == LEAVE_LINGERING)
        leave->phase_ends = MIN(oob_now(oob) + LINGER, leave->began + LINGER_MAX);
}

/* Once this rank has asked, the job may count it as gone, and would no longer listen to what it passes on. */
void leave_take_request(struct peer *child)
{
    struct oob *oob = child->oob;
    if (!oob->leave.asked || news_root(oob) == oob->rank)
        news_record(oob, child->rank, FATE_LEFT, child);
    else if (child->child)
        child->child->asks_to_leave = true;
}

void leave_granted(struct oob *oob)
{
    oob->leave.granted = true;
    leave_progress(oob);
}

static void enter(struct oob *oob, enum leave_phase phase, nanos duration)
{
    oob->leave.phase = phase;
    oob->leave.phase_ends = oob_now(oob) + duration;
    timer_soon(&oob->leave.timer);
}

static void part(struct oob *oob)
{
    enter(oob, LEAVE_PARTING, HANG_UP_TIME);
    news_say_goodbye(oob);
    uplink_stop(oob);
    list_for_each (peer, &oob->peers.all, struct peer, node)
        if (!peer->association)
            control_need(peer, ~(unsigned)NEED_CHILD, false);
}

static const struct peer *awaiting_parcels(const struct oob *oob)
{
    list_for_each (peer, &oob->peers.all, struct peer, node)
        if (!list_empty(&peer->deliveries))
            return peer;
    return NULL;
}

static bool letters_are_out(const struct oob *oob)
{
    list_for_each (peer, &oob->peers.all, struct peer, node)
        if (flow_is_busy(&peer->flows[LANE_OWN]))
            return true;
    return false;
}

static bool tree_is_whole(const struct oob *oob)
{
    return rankset_count(&oob->tree.below) + rankset_count(&oob->news.gone) >= oob->size;
}

/* A wire may just have gone silent, and with it a fence's outcome that only the root has. */
static bool children_may_lack_words(const struct oob *oob)
{
    list_for_each (child, &oob->tree.children, struct child, node) {
        struct connection *connection = child->peer->connection;
        if (connection && (connection->calls->in_transit ? connection->calls->in_transit(connection)
                                                         : connection->needs_process))
            return true;
    }
    return false;
}

static void explain_missed_server(const struct oob *oob, rh_error *why)
{
    error_set(why, RH_PEER_UNREACHABLE, "%s: the server may lack the values that it was to keep", oob->label);
    oob_explain_server(oob, why);
}

/* Values that end with this process are not worth a long wait, but a refusal of one should be heard. */
static nanos server_due(const struct oob *oob)
{
    const struct leave *leave = &oob->leave;
    if (!changes_are_unanswered(oob) || oob->failure)
        return 0;
    if (oob->server.peer)
        return server_keeps_values(oob) ? leave->deadline : MIN(leave->began + ANSWER_TIME, leave->deadline);
    if (!server_keeps_values(oob) || oob->server.refuses)
        return 0;
    return MIN(leave->began + oob->settings->timeouts.peer, leave->deadline);
}

static void judge_draining(const struct oob *oob, rh_error *why)
{
    const struct peer *late = awaiting_parcels(oob);
    if (late)
        error_set(why, RH_TIMEOUT, "%s: left before %s had taken its control messages", oob->label,
                  peer_name(late).text);
    else if (oob->changes.refusal.status != RH_OK)
        *why = oob->changes.refusal;
    else if (server_lacks_values(oob))
        explain_missed_server(oob, why);
    else if (server_keeps_values(oob) && changes_are_unanswered(oob))
        error_set(why, RH_TIMEOUT, "%s: left before %s had answered for the values that it was to keep",
                  oob->label, peer_name(oob->server.peer).text);
}

/* Each of these four returns when to look again. */

static nanos drain(struct oob *oob, nanos now)
{
    if (awaiting_parcels(oob) && now < oob->leave.deadline)
        return NEVER;
    if (now < server_due(oob))
        return server_due(oob);
    judge_draining(oob, &oob->leave.outcome);
    oob->leave.began = now;
    oob->leave.healing_ends = now + HEALING_TIME;
    associations_leave(oob);
    if (news_root(oob) ==
        oob->rank) /* on datagrams, the children that are to hear its goodbye may have died unnoticed */
        list_for_each (child, &oob->tree.children, struct child, node)
            control_doubt(child->peer);
    if (oob_is_open(oob))
        enter(oob, LEAVE_PARTING, 0);
    else
        enter(oob, LEAVE_LINGERING, LINGER);
    return NEVER;
}

static nanos linger(struct oob *oob, nanos now)
{
    struct leave *leave = &oob->leave;
    if (now < leave->phase_ends && (!list_empty(&oob->tree.children) || letters_are_out(oob)))
        return leave->phase_ends;
    bool root = news_root(oob) == oob->rank;
    list_for_each (child, &oob->tree.children, struct child, node)
        if (child->asks_to_leave)
            leave_take_request(child->peer);
    if (root && children_may_lack_words(oob)) {
        leave->healing_ends = now + HEALING_TIME; /* they arrive, or the connection ends and is replaced */
        return now + TRANSIT_RECHECK;
    }
    if (!root && oob->uplink.parent) {
        news_send_up(oob);
        control_signal(oob->uplink.parent, WIRE__MESSAGE__BODY_LEAVE);
        leave->asked = oob->uplink.parent;
        enter(oob, LEAVE_ASKING, ANSWER_TIME);
    } else if ((root && tree_is_whole(oob)) || now >= leave->healing_ends) {
        part(oob);
    }
    return leave->healing_ends;
}

/* A request in a datagram that nobody has acknowledged may have gone to a dead parent. */
static nanos await_answer(struct oob *oob, nanos now)
{
    struct leave *leave = &oob->leave;
    if (oob->uplink.parent == leave->asked && now >= leave->phase_ends &&
        leave->asked->connection->needs_process) {
        control_doubt(oob->uplink.parent);
        return now + RECHECK;
    }
    if (oob->uplink.parent != leave->asked)
        enter(oob, LEAVE_LINGERING, 0);
    else if (now >= leave->phase_ends)
        part(oob);
    return leave->phase_ends;
}

static void finish(struct oob *oob)
{
    oob->leave.phase = LEAVE_DONE;
    oob->callbacks.left(oob->callbacks.user, &oob->leave.outcome);
}

static bool last_words_are_out(const struct oob *oob)
{
    list_for_each (connection, &oob->connections, struct connection, node)
        if (connection->needs_process)
            return true;
    return false;
}

/* Closing on unread input would reset the connection, and might take the goodbye with it. And nobody would
 * repeat a datagram that was lost. */
static nanos await_hang_up(struct oob *oob, nanos now)
{
    bool children = !list_empty(&oob->tree.children) && now < oob->leave.phase_ends;
    bool speaking = last_words_are_out(oob) && now < oob->leave.phase_ends;
    if ((!children && !speaking && !oob->associations.count) || now >= oob->leave.deadline)
        finish(oob);
    if (speaking)
        return now + RECHECK;
    return children ? oob->leave.phase_ends : NEVER;
}

static void review(void *owner)
{
    struct oob *oob = owner;
    struct leave *leave = &oob->leave;
    if (leave->phase == LEAVE_DONE)
        return;
    if (!join_done(oob)) {
        if (server_lacks_values(oob))
            explain_missed_server(oob, &leave->outcome);
        finish(oob);
        return;
    }
    nanos now = oob_now(oob);
    if (leave->phase != LEAVE_DRAINING && !leave_is_final(oob) && (leave->granted || now >= leave->deadline))
        part(oob);
    nanos next = leave->phase == LEAVE_DRAINING    ? drain(oob, now)
                 : leave->phase == LEAVE_LINGERING ? linger(oob, now)
                 : leave->phase == LEAVE_ASKING    ? await_answer(oob, now)
                                                   : await_hang_up(oob, now);
    if (leave->phase != LEAVE_DONE)
        timer_hasten(&leave->timer, MIN(next, leave->deadline));
}

void oob_leave(struct oob *oob, nanos deadline)
{
    if (leave_begun(oob))
        return;
    if (!join_done(oob)) {
        rh_error why;
        error_set(&why, RH_CANCELLED, "%s: left before the job had started", oob->label);
        oob_fail(oob, &why);
    }
    oob->leave.began = oob_now(oob);
    oob->leave.deadline = timers_convert(&oob->timers, deadline);
    enter(oob, LEAVE_DRAINING, 0);
    post_invite(oob);
    list_for_each (peer, &oob->peers.all, struct peer, node)
        rails_stop(peer);
}

void leave_init(struct oob *oob)
{
    timer_init(&oob->leave.timer, &oob->timers, review, oob);
}
