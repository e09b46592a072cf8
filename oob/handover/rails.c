#include "oob/handover/state.h"

#include "base/hash.h"

#define DIAL_BACK_AFTER (200 * MILLISECOND)
#define LAST_CHANCE (500 * MILLISECOND) /* for a peer whose time was up before the dialling began */
#define RECHECK (250 * MILLISECOND)

/* A process that takes so many routed messages, spread over timeouts.peer, is not stopped. */
enum { ANSWERS_OF_A_RUNNING_PEER = 3 };

void rails_describe_drop(const char *label, rh_status reason, rh_error *why)
{
    if (reason == RH_PEER_UNREACHABLE)
        error_set(why, reason, "%s found no path to this process in time, and has given up on it", label);
    else if (reason == RH_PEER_ABORTED)
        error_set(why, reason, "%s has aborted its work with this process", label);
    else
        error_set(why, reason == RH_PEER_LEFT ? RH_PEER_ABORTED : reason,
                  "%s has given up on this process: %s", label, rh_status_text(reason));
}

/* Outside the tree, the end of the session says it. */
static void send_drop(struct peer *peer, rh_status reason)
{
    if (peer->session)
        return;
    Wire__Failure drop = WIRE__FAILURE__INIT;
    drop.status = reason;
    flows_send(peer, ROUTED(DROP, .drop = &drop));
}

void rails_take_drop(struct peer *peer, const Wire__Failure *drop)
{
    struct oob *oob = peer->oob;
    rh_error told;
    rh_error why;
    rails_describe_drop(peer_name(peer).text, failure_status(drop->status), &told);
    error_set(&why, told.status, "%s: %s", oob->label, told.message);
    if (told.status == RH_PEER_UNREACHABLE)
        dial_explain(peer->rails, &why);
    peer_end(peer, &why);
}

static void give_up(struct peer *peer)
{
    struct oob *oob = peer->oob;
    if (!peer->handover->request.wanted) {
        peer->handover->request.asked = false;
        dial_want(peer->rails, false);
        return;
    }
    rh_error why;
    error_set(&why, RH_PEER_UNREACHABLE, "%s: cannot reach %s after %g s", oob->label, peer_name(peer).text,
              clock_seconds(oob->settings->timeouts.peer));
    dial_explain(peer->card ? peer->rails : peer->control, &why);
    if (peer->handover->request.answers >= ANSWERS_OF_A_RUNNING_PEER)
        error_append(&why,
                     "\n  the process is running, so something on the way accepts the calls in its place");
    send_drop(peer, why.status);
    peer_end(peer, &why);
}

/* Its host accepts; or it is not yet its turn to be dialled; or it has a control connection, and has yet to
 * read the request to dial back. */
static bool deserves_more_time(const struct peer *peer)
{
    return dial_finds_host(peer->card ? peer->rails : peer->control) || !list_empty(&peer->rails->queued) ||
           (peer->connection && flow_is_busy(&peer->routing->flows[LANE_OWN]));
}

/* While its own calls are accepted, this process asks only now and then, to learn whether the peer is
 * stopped. */
static void ask_to_dial(struct peer *peer, nanos now)
{
    struct rail_request *request = &peer->handover->request;
    bool accepted = dial_finds_host(peer->rails);
    nanos period = MAX(peer->oob->settings->timeouts.peer / (ANSWERS_OF_A_RUNNING_PEER + 1), SECOND);
    nanos due = request->asked_at + (accepted ? period : DIAL_BACK_AFTER);
    if (request->called_back && !accepted) {
        timer_hasten(&request->timer, now + period);
        return;
    }
    if (now < due || !list_empty(&peer->rails->queued)) {
        timer_hasten(&request->timer, request->called_back ? MAX(due, now + RECHECK) : now + DIAL_BACK_AFTER);
        return;
    }
    bool unanswered = request->called_back && flow_is_busy(&peer->routing->flows[LANE_OWN]);
    request->answers = request->called_back && !unanswered ? request->answers + 1 : 0;
    request->called_back = true;
    request->asked_at = now;
    timer_hasten(&request->timer, now + RECHECK);
    if (unanswered)
        return;
    flows_send_card(peer);
    flows_send(peer, ROUTED(DIAL_BACK, .dial_back = EMPTY_BODY));
}

static void review(void *owner)
{
    struct peer *peer = owner;
    struct rail_request *request = &peer->handover->request;
    if (!peer->rails->wanted || !list_empty(&peer->rails->established))
        return;
    nanos now = oob_now(peer->oob);
    nanos deadline =
        MAX(peer->rails->heard + peer->oob->settings->timeouts.peer, request->began + LAST_CHANCE);
    if ((now >= deadline && !deserves_more_time(peer)) || request->answers >= ANSWERS_OF_A_RUNNING_PEER) {
        give_up(peer);
        return;
    }
    timer_set(&request->timer, now < deadline ? deadline : now + RECHECK);
    if (request->wanted)
        ask_to_dial(peer, now);
}

void rails_init(struct peer *peer)
{
    timer_init(&peer->handover->request.timer, &peer->oob->timers, review, peer);
}

void rails_stop(struct peer *peer)
{
    peer->handover->request.wanted = false;
    peer->handover->request.asked = false;
    dial_stop(peer->rails);
    timer_stop(&peer->handover->request.timer);
}

/* `since` is when the time without a rail began, if it begins now. */
static void pursue(struct peer *peer, nanos since, bool afresh)
{
    struct rail_request *request = &peer->handover->request;
    if (!peer->oob->joined || peer->oob->leaving)
        return;
    if (afresh || !peer->rails->wanted) {
        peer->rails->heard = since;
        request->began = oob_now(peer->oob);
        request->asked_at = request->began;
        request->called_back = false;
        request->answers = 0;
    }
    dial_want(peer->rails, true);
    timer_soon(&request->timer);
    if (peer->session)
        timer_soon(&peer->session->timer);
}

void rails_start(struct peer *peer)
{
    if (peer->handover->request.wanted)
        pursue(peer, oob_now(peer->oob), true);
}

void rails_take_dial_back(struct peer *peer)
{
    if (peer->final_status != RH_OK)
        return;
    peer->handover->request.asked = true;
    pursue(peer, oob_now(peer->oob), false);
    flows_send_card(peer);
    if (callers_overload(peer->oob))
        flows_send(peer, ROUTED(OVERLOADED, .overloaded = EMPTY_BODY));
}

void rails_take_overloaded(struct peer *peer)
{
    peer->handover->request.answers = 0;
}

static void name_ends(const struct oob *oob, struct device_pair devices, const struct socket *socket,
                      struct path *path)
{
    if (socket->unix_domain) {
        text_copy(path->interface, sizeof path->interface, "shm");
        text_copy(path->local, sizeof path->local, oob->identity.host);
        text_copy(path->remote, sizeof path->remote, oob->identity.host);
        return;
    }
    for (size_t i = 0; i < oob->interfaces.count; i++)
        if (oob->interfaces.items[i].device == devices.local)
            text_copy(path->interface, sizeof path->interface, oob->interfaces.items[i].name);
    text_copy(path->local, sizeof path->local, address_format(&socket->local).text);
    text_copy(path->remote, sizeof path->remote, address_format(&socket->remote).text);
}

void rails_adopt(struct peer *peer, uint64_t id, struct device_pair devices, struct socket *socket)
{
    struct oob *oob = peer->oob;
    struct channel channel = {.path = {.rail_id = id, .priority = devices.priority}};
    struct path *path = &channel.path;
    path->same_host = peer_shares_host(peer) && socket_stays_on_host(socket);
    path->proxied = socket->proxied;
    if (peer->card && peer->card->network)
        path->group =
            (bytes_hash(socket->remote.bytes, socket->remote.length) + peer->card->network + devices.local) |
            1ULL << 63;
    path->shares_memory = socket->unix_domain;
    name_ends(oob, devices, socket, path);
    text_copy(path->peer_name, sizeof path->peer_name, peer_name(peer).text);
    path->key = socket->key;
    oob->platform->calls->hand_over(socket, &channel);
    oob->callbacks.rail_ready(oob->callbacks.user, peer->number, &channel);
}

/* NULL if there can be no rail to it. */
static struct peer *live_peer(struct oob *oob, rh_peer number)
{
    rh_error why;
    return number == oob->rank ? NULL : peer_for_use(oob, number, &why);
}

void oob_want_rails(struct oob *oob, rh_peer number, nanos since)
{
    struct peer *peer = live_peer(oob, number);
    if (!peer)
        return;
    peer->handover->request.wanted = true;
    pursue(peer, timers_convert(&oob->timers, since), false);
}

void oob_rail_failed(struct oob *oob, rh_peer number, const struct rail_failure *failure)
{
    struct peer *peer = live_peer(oob, number);
    if (!peer)
        return;
    log_debug(oob->log, "replacing rail %llu to %s: %s", (unsigned long long)failure->rail_id,
              peer_label(oob, number).text, failure->cause);
    bool had_rail = !list_empty(&peer->rails->established);
    if (failure->stalled)
        stalls_note(peer->rails, failure->rail_id);
    dial_forget(peer->rails, failure->rail_id);
    peer->handover->request.wanted = true;
    pursue(peer, timers_convert(&oob->timers, failure->since), had_rail);
}

void oob_rail_released(struct oob *oob, rh_peer number, uint64_t rail_id)
{
    struct peer *peer = live_peer(oob, number);
    if (!peer)
        return;
    peer->handover->request.wanted = false;
    peer->handover->request.asked = false;
    dial_want(peer->rails, false);
    dial_forget(peer->rails, rail_id);
}

void oob_drop_peer(struct oob *oob, rh_peer number, rh_status reason)
{
    struct peer *peer = live_peer(oob, number);
    if (!peer)
        return;
    rh_error why;
    error_set(&why, reason, "%s: %s: %s", oob->label, peer_name(peer).text, rh_status_text(reason));
    if (reason != RH_PEER_LEFT)
        send_drop(peer, reason);
    peer_cut_off(peer, &why);
}
