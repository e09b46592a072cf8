#include "oob/job/state.h"

#define LINGER (100 * MILLISECOND) /* since the last rank left */
#define LINGER_MAX SECOND
#define ANSWER_TIME SECOND /* a parent that is stopped finds the request when it goes on */
#define HEALING_TIME (5 * SECOND)
#define HANG_UP_TIME (250 * MILLISECOND)
#define RECHECK MILLISECOND
#define TRANSIT_RECHECK (10 * MILLISECOND)

void leave_progress(struct oob *oob)
{
    if (oob->leaving)
        timer_soon(&oob->job->leave.timer);
}

void leave_others_go(struct oob *oob)
{
    struct leave *leave = &oob->job->leave;
    if (leave->phase == LEAVE_LINGERING)
        leave->phase_ends = MIN(oob_now(oob) + LINGER, leave->began + LINGER_MAX);
}

/* Once this rank has asked, the job may count it as gone, and would no longer listen to what it passes on. */
void leave_take_request(struct peer *child)
{
    struct oob *oob = child->oob;
    if (!oob->job->leave.asked || membership_root(oob) == oob->rank)
        membership_record(oob, child->rank, EXIT_REASON_LEFT, child);
    else if (child->member->child)
        child->member->child->asks_to_leave = true;
}

void leave_granted(struct oob *oob)
{
    oob->job->leave.granted = true;
    leave_progress(oob);
}

static void enter(struct oob *oob, enum leave_phase phase, nanos duration)
{
    oob->job->leave.phase = phase;
    oob->leaving = true;
    oob->said_goodbye = phase >= LEAVE_CLOSING;
    oob->job->leave.phase_ends = oob_now(oob) + duration;
    timer_soon(&oob->job->leave.timer);
}

static void say_goodbye(struct oob *oob)
{
    enter(oob, LEAVE_CLOSING, HANG_UP_TIME);
    membership_say_goodbye(oob);
    parent_link_stop(oob);
    list_for_each (peer, &oob->peers->all, struct peer, node)
        if (!peer->session)
            control_need(peer, ~(unsigned)NEED_CHILD, false);
}

static bool tree_is_whole(const struct oob *oob)
{
    return rankset_count(&oob->job->tree.below) + rankset_count(&oob->job->membership.gone) >= oob->size;
}

/* A wire may just have gone silent, and with it a fence's release that only the root has. */
static bool children_have_data_in_transit(const struct oob *oob)
{
    list_for_each (child, &oob->job->tree.children, struct child, node) {
        struct connection *connection = child->peer->connection;
        if (connection && (connection->calls->in_transit ? connection->calls->in_transit(connection)
                                                         : connection->needs_process))
            return true;
    }
    return false;
}

/* Each of these four returns when to look again. */

static nanos drain(struct oob *oob, nanos now)
{
    const struct job_hooks *hooks = oob->job->hooks;
    nanos until = hooks->drain_until(oob);
    if (now < until)
        return until;
    hooks->judge_drain(oob, &oob->job->leave.outcome);
    oob->job->leave.began = now;
    oob->job->leave.healing_ends = now + HEALING_TIME;
    hooks->end_sessions(oob);
    /* On datagrams, the children that are to hear the root's goodbye may have died unnoticed. */
    if (membership_root(oob) == oob->rank)
        list_for_each (child, &oob->job->tree.children, struct child, node)
            control_doubt(child->peer);
    if (oob_is_open(oob))
        enter(oob, LEAVE_CLOSING, 0);
    else
        enter(oob, LEAVE_LINGERING, LINGER);
    return NEVER;
}

static nanos linger(struct oob *oob, nanos now)
{
    struct leave *leave = &oob->job->leave;
    if (now < leave->phase_ends &&
        (!list_empty(&oob->job->tree.children) || oob->job->hooks->has_messages_out(oob)))
        return leave->phase_ends;
    bool root = membership_root(oob) == oob->rank;
    list_for_each (child, &oob->job->tree.children, struct child, node)
        if (child->asks_to_leave)
            leave_take_request(child->peer);
    if (root && children_have_data_in_transit(oob)) {
        leave->healing_ends = now + HEALING_TIME; /* they arrive, or the connection ends and is replaced */
        return now + TRANSIT_RECHECK;
    }
    if (!root && oob->job->parent_link.parent) {
        membership_send_up(oob);
        control_signal(oob->job->parent_link.parent, WIRE__MESSAGE__BODY_LEAVE);
        leave->asked = oob->job->parent_link.parent;
        enter(oob, LEAVE_ASKING, ANSWER_TIME);
    } else if ((root && tree_is_whole(oob)) || now >= leave->healing_ends) {
        say_goodbye(oob);
    }
    return leave->healing_ends;
}

/* A request in a datagram that nobody has acknowledged may have gone to a dead parent. */
static nanos await_answer(struct oob *oob, nanos now)
{
    struct leave *leave = &oob->job->leave;
    if (oob->job->parent_link.parent == leave->asked && now >= leave->phase_ends &&
        leave->asked->connection->needs_process) {
        control_doubt(oob->job->parent_link.parent);
        return now + RECHECK;
    }
    if (oob->job->parent_link.parent != leave->asked)
        enter(oob, LEAVE_LINGERING, 0);
    else if (now >= leave->phase_ends)
        say_goodbye(oob);
    return leave->phase_ends;
}

static void finish(struct oob *oob)
{
    oob->job->leave.phase = LEAVE_DONE;
    oob->said_goodbye = true;
    oob->callbacks.left(oob->callbacks.user, &oob->job->leave.outcome);
}

static bool has_unsent_data(const struct oob *oob)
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
    bool children = !list_empty(&oob->job->tree.children) && now < oob->job->leave.phase_ends;
    bool speaking = has_unsent_data(oob) && now < oob->job->leave.phase_ends;
    if ((!children && !speaking && !oob->job->hooks->has_sessions(oob)) || now >= oob->job->leave.deadline)
        finish(oob);
    if (speaking)
        return now + RECHECK;
    return children ? oob->job->leave.phase_ends : NEVER;
}

static void review(void *owner)
{
    struct oob *oob = owner;
    struct leave *leave = &oob->job->leave;
    if (leave->phase == LEAVE_DONE)
        return;
    if (!oob->joined) {
        oob->job->hooks->judge_unjoined(oob, &leave->outcome);
        finish(oob);
        return;
    }
    nanos now = oob_now(oob);
    if (leave->phase != LEAVE_DRAINING && !oob->said_goodbye && (leave->granted || now >= leave->deadline))
        say_goodbye(oob);
    nanos next = leave->phase == LEAVE_DRAINING    ? drain(oob, now)
                 : leave->phase == LEAVE_LINGERING ? linger(oob, now)
                 : leave->phase == LEAVE_ASKING    ? await_answer(oob, now)
                                                   : await_hang_up(oob, now);
    if (leave->phase != LEAVE_DONE)
        timer_hasten(&leave->timer, MIN(next, leave->deadline));
}

void oob_leave(struct oob *oob, nanos deadline)
{
    if (oob->leaving)
        return;
    if (!oob->joined)
        oob_fail_because(oob, RH_CANCELLED, "left before the job had started");
    oob->job->leave.began = oob_now(oob);
    oob->job->leave.deadline = timers_convert(&oob->timers, deadline);
    enter(oob, LEAVE_DRAINING, 0);
    oob->job->hooks->leave_began(oob);
}

void leave_init(struct oob *oob)
{
    timer_init(&oob->job->leave.timer, &oob->timers, review, oob);
}
