#include "oob/wiring.h"

#include "oob/admit.h"
#include "oob/status/state.h"

#include <stdlib.h>

/* ---- A peer's life ---- */

struct whole_peer {
    struct peer peer;
    struct dial control;
    struct dial rails;
    struct job_peer member;
    struct routing_peer routing;
    struct kvs_peer kvs;
    struct handover_peer handover;
    struct client client;
};

static struct peer *create_peer(struct oob *oob)
{
    struct whole_peer *whole = calloc(1, sizeof *whole);
    if (!whole)
        return NULL;
    struct peer *peer = &whole->peer;
    *peer = (struct peer){.oob = oob,
                          .control = &whole->control,
                          .rails = &whole->rails,
                          .member = &whole->member,
                          .routing = &whole->routing,
                          .kvs = &whole->kvs,
                          .handover = &whole->handover,
                          .client = &whole->client};
    dial_init(peer->control, peer, WIRE__PURPOSE__CONTROL);
    dial_init(peer->rails, peer, WIRE__PURPOSE__RAIL);
    rails_init(peer);
    flows_init(peer);
    values_init_peer(peer);
    server_init_peer(peer);
    return peer;
}

static void destroy_peer(struct peer *peer)
{
    dial_stop(peer->control);
    rails_stop(peer);
    flows_stop(peer);
    values_free_peer(peer);
    server_free_peer(peer);
    user_messages_free_peer(peer);
    sockets_free(peer);
    session_free(peer);
    card_free(peer->card);
    free(peer->given);
    free(CONTAINER_OF(peer, struct whole_peer, peer));
}

static void on_addresses_changed(struct peer *peer)
{
    dial_outdate(peer->control);
    dial_outdate(peer->rails);
    if (peer->handover->sockets)
        dial_outdate(&peer->handover->sockets->dial);
}

static void on_restarted(struct peer *peer)
{
    control_drop(peer, 0);
    dial_start_over(peer->control);
    peer->control->seen = 0;
}

static void on_failed(struct peer *peer, const rh_error *why)
{
    rails_stop(peer);
    sockets_fail(peer, why);

    /* The last routed messages of one that has left may still be on their way. */
    if (why->status == RH_PEER_LEFT)
        return;
    peer_end_messages(peer, why);
    if (peer->session)
        session_end(peer, why, why->status);
}

static void on_messages_ended(struct peer *peer, const rh_error *why)
{
    name_client_forget_peer(peer);
    server_list_forget_peer(peer, why);
    values_forget_peer(peer, why);
    server_forget_peer(peer);
    user_messages_forget_peer(peer, why);
}

/* ---- Its control connection ---- */

static void on_attempt_ended(struct peer *peer)
{
    session_progress(peer);
    if (peer->needs & NEED_JOIN)
        timer_soon(&peer->oob->job->join.timer);
    if (peer->needs & NEED_PARENT_LINK)
        timer_soon(&peer->oob->job->parent_link.timer);
}

static void on_connected(struct peer *peer)
{
    join_connected(peer);
    session_connected(peer);
    flows_rewind(peer);
    on_attempt_ended(peer);
}

static void on_disconnected(struct peer *peer, nanos silence)
{
    peer->member->awaits_redirect = false;
    tree_remove_child(peer, silence);
    parent_link_disconnected(peer);
    session_progress(peer);
    flows_rewind(peer);
}

/* ---- Messages ---- */

static void dispatch_in_tree(struct peer *peer, const Wire__Message *message)
{
    switch (message->body_case) {
    case WIRE__MESSAGE__BODY_REGISTRATION:
        registry_register(peer, message->registration);
        break;
    case WIRE__MESSAGE__BODY_REDIRECT:
        join_take_redirect(peer, message->redirect);
        break;
    case WIRE__MESSAGE__BODY_TABLE:
        join_take_table(peer->oob, message->table);
        break;
    case WIRE__MESSAGE__BODY_WAITING:
        tree_take_waiting(peer->oob, message->waiting);
        break;
    case WIRE__MESSAGE__BODY_FAILURE:
        tree_take_failure(peer, message->failure);
        break;
    case WIRE__MESSAGE__BODY_ABORT:
        abort_take(peer, message->abort);
        break;
    case WIRE__MESSAGE__BODY_ATTACH:
        tree_take_attach(peer, message->attach);
        break;
    case WIRE__MESSAGE__BODY_ANCESTORS:
        parent_link_take_ancestors(peer, message->ancestors);
        break;
    case WIRE__MESSAGE__BODY_REJECT:
        parent_link_take_reject(peer);
        break;
    case WIRE__MESSAGE__BODY_DETACH:
        tree_remove_child(peer, 0);
        break;
    case WIRE__MESSAGE__BODY_SUBTREE:
        tree_take_subtree(peer, message->subtree);
        break;
    case WIRE__MESSAGE__BODY_RESYNC:
        tree_take_resync(peer);
        break;
    case WIRE__MESSAGE__BODY_PING:
        control_signal(peer, WIRE__MESSAGE__BODY_PONG);
        break;
    case WIRE__MESSAGE__BODY_PONG:
        parent_link_take_pong(peer);
        break;
    case WIRE__MESSAGE__BODY_MEMBERSHIP:
        membership_take(peer, message->membership);
        break;
    case WIRE__MESSAGE__BODY_LEAVE:
        leave_take_request(peer);
        break;
    case WIRE__MESSAGE__BODY_CONTRIBUTION:
        fence_take_contribution(peer, message->contribution);
        break;
    case WIRE__MESSAGE__BODY_RELEASE:
        fence_take_release(peer->oob, peer, message->release);
        break;
    case WIRE__MESSAGE__BODY_TREE_QUERY:
        tree_query_take(peer, message->tree_query);
        break;
    case WIRE__MESSAGE__BODY_TREE_REPLY:
        tree_query_take_report(peer->oob, message->tree_reply);
        break;
    case WIRE__MESSAGE__BODY_SEGMENT:
        route_take(peer, message->segment);
        break;
    default: /* from a later edition, which may add what an earlier one can do without */
        break;
    }
}

static void dispatch(struct peer *peer, const Wire__Message *message)
{
    if (message->body_case == WIRE__MESSAGE__BODY_CLOCK)
        server_take_clock(peer, message->clock);
    else
        (peer->session ? session_take : dispatch_in_tree)(peer, message);
}

static bool dispatch_routed(struct peer *origin, const Wire__Routed *routed)
{
    switch (routed->body_case) {
    case WIRE__ROUTED__BODY_DIAL_BACK:
        rails_take_dial_back(origin);
        break;
    case WIRE__ROUTED__BODY_OVERLOADED:
        rails_take_overloaded(origin);
        break;
    case WIRE__ROUTED__BODY_CARD:
        peer_take_card(origin, routed->card);
        break;
    case WIRE__ROUTED__BODY_DROP:
        rails_take_drop(origin, routed->drop);
        break;
    case WIRE__ROUTED__BODY_GET:
        if (routed->get->for_server)
            return server_take(origin, routed);
        lookup_take_get(origin, routed->get);
        break;
    case WIRE__ROUTED__BODY_GET_REPLY:
        lookup_take_reply(origin, routed->get_reply);
        break;
    case WIRE__ROUTED__BODY_ENTRY_RESULT:
        changes_take_result(origin, routed->entry_result);
        break;
    case WIRE__ROUTED__BODY_REPLACED:
        changes_take_replaced(origin, routed->replaced);
        break;
    case WIRE__ROUTED__BODY_REGISTERED:
        name_client_take_registered(origin, routed->registered);
        break;
    case WIRE__ROUTED__BODY_LISTING:
        following_take_listing(origin, routed->listing);
        break;
    case WIRE__ROUTED__BODY_REGISTRATION:
    case WIRE__ROUTED__BODY_ENTRY:
    case WIRE__ROUTED__BODY_CANCEL:
    case WIRE__ROUTED__BODY_FOLLOW:
    case WIRE__ROUTED__BODY_UNFOLLOW:
        return server_take(origin, routed);
    default:
        break;
    }
    return true;
}

static void on_acknowledged(struct peer *peer)
{
    watchers_send_deferred(peer);
    followers_resume(peer);
}

/* ---- The job ---- */

/* Acts on all that was asked meanwhile. */
static void on_started(struct oob *oob)
{
    list_for_each (peer, &oob->peers->all, struct peer, node) {
        peer_fill_card(peer);
        session_progress(peer);
        rails_start(peer);
        sockets_progress(peer);
        flows_rewind(peer);
    }
    name_client_start(oob);
}

static void on_parent_changed(struct oob *oob)
{
    list_for_each (peer, &oob->peers->all, struct peer, node)
        flows_rewind(peer);
}

static void on_leave_began(struct oob *oob)
{
    name_client_end_start(oob, &(rh_error){RH_OK, ""});
    user_messages_resume(oob);
    list_for_each (peer, &oob->peers->all, struct peer, node)
        rails_stop(peer);
}

static nanos drain_until(const struct oob *oob)
{
    return user_messages_first_awaited(oob) ? oob->job->leave.deadline : name_client_drain_until(oob);
}

static void judge_drain(const struct oob *oob, rh_error *why)
{
    const struct peer *late = user_messages_first_awaited(oob);
    if (late)
        error_set(why, RH_TIMEOUT, "%s: left before %s had taken its control messages", oob->label,
                  peer_name(late).text);
    else
        name_client_judge_drain(oob, why);
}

static bool has_sessions(const struct oob *oob)
{
    return oob->dynamic->sessions.count;
}

/* ---- The hooks ---- */

static const struct peer_hooks peer_hooks = {
    .create = create_peer,
    .destroy = destroy_peer,
    .rank_status = membership_status,
    .addresses_changed = on_addresses_changed,
    .restarted = on_restarted,
    .failed = on_failed,
    .messages_ended = on_messages_ended,
    .routing_stopped = flows_stop,
    .end_session = session_end,
};

static const struct dial_hooks dial_hooks = {
    .make_hello = admit_hello,
    .is_outdated = admit_is_outdated,
    .accepted = admit_learn,
    .refused = admit_refused,
    .named = session_learn_name,
    .rail_connected = rails_adopt,
    .socket_connected = sockets_adopt,
    .short_of_descriptors = callers_make_room,
    .relay_call = relay_call,
    .relay_open = relay_open,
    .relay_abandon = relay_abandon,
    .attempt_ended = on_attempt_ended,
    .connected = on_connected,
    .received = dispatch,
    .hung_up = session_hung_up,
    .disconnected = on_disconnected,
};

static const struct accept_hooks accept_hooks = {
    .admit = admit_answer,
    .status_asked = status_server_accept,
    .rejected = registry_note,
    .shed_connections = registry_shed,
};

static const struct job_hooks job_hooks = {
    .started = on_started,
    .parent_changed = on_parent_changed,
    .payload = {values_offer_own, values_store, values_take_unsent, values_unsend, values_end_fence},
    .leave_began = on_leave_began,
    .drain_until = drain_until,
    .judge_drain = judge_drain,
    .end_sessions = sessions_leave,
    .has_messages_out = flows_are_busy,
    .has_sessions = has_sessions,
    .judge_unjoined = name_client_judge_unmet,
};

static const struct routing_hooks routing_hooks = {
    .received = dispatch_routed,
    .user_message_queued = session_progress,
    .acknowledged = on_acknowledged,
    .is_clogged = relay_is_clogged,
};

static const struct kvs_hooks kvs_hooks = {.replaced = changes_tell_replaced};

void wiring_connect(struct oob *oob)
{
    oob->peers->hooks = &peer_hooks;
    oob->dialling->hooks = &dial_hooks;
    oob->listening->hooks = &accept_hooks;
    oob->job->hooks = &job_hooks;
    oob->router->hooks = &routing_hooks;
    oob->kvs->hooks = &kvs_hooks;
}
