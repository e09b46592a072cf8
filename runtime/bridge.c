#include "runtime/bridge.h"

#include "base/error.h"
#include "dataplane/endpoint_table.h"
#include "dataplane/link/tls.h"
#include "dataplane/rail/rail.h"
#include "dataplane/rma/flush.h"
#include "runtime/context.h"
#include "runtime/status.h"

#include <errno.h>
#include <stdio.h>

/* ---- From the data plane ---- */

struct rail_work {
    rh_context *rh;
    rh_peer peer;
    struct rail_failure rail; /* as much of it as the work item needs */
    rh_status reason;
};

static void run_want_rails(void *argument)
{
    const struct rail_work *work = argument;
    oob_want_rails(work->rh->oob, work->peer, work->rail.since);
}

static void run_rail_failed(void *argument)
{
    const struct rail_work *work = argument;
    oob_rail_failed(work->rh->oob, work->peer, &work->rail);
}

static void run_rail_released(void *argument)
{
    const struct rail_work *work = argument;
    oob_rail_released(work->rh->oob, work->peer, work->rail.rail_id);
}

/* A rank of an open job may have been met anew while the work item waited. */
static void run_dropped(void *argument)
{
    const struct rail_work *work = argument;
    rh_context *rh = work->rh;
    context_lock(rh);
    const struct endpoint *endpoint = endpoint_find(&rh->dp, work->peer);
    bool met_anew = endpoint && !endpoint_is_over(endpoint);
    rh_error why;
    if (dataplane_peer_status(&rh->dp, work->peer, &why) != RH_OK)
        socket_end_peer(rh, work->peer, &why);
    context_unlock(rh);
    if (!met_anew)
        oob_drop_peer(rh->oob, work->peer, work->reason);
}

static bool post(void (*run)(void *argument), struct rail_work *work)
{
    if (!work->rail.since)
        work->rail.since = clock_now();
    return event_thread_post_or_fail(&work->rh->event_thread, run, work, sizeof *work);
}

static bool want_rails(void *rh, rh_peer peer, nanos since)
{
    return post(run_want_rails, &(struct rail_work){.rh = rh, .peer = peer, .rail.since = since});
}

static bool rail_failed(void *rh, rh_peer peer, const struct rail_failure *failure)
{
    return post(run_rail_failed, &(struct rail_work){.rh = rh, .peer = peer, .rail = *failure});
}

static bool rail_released(void *rh, rh_peer peer, uint64_t rail_id)
{
    return post(run_rail_released, &(struct rail_work){.rh = rh, .peer = peer, .rail.rail_id = rail_id});
}

static void dropped(void *user, rh_peer peer, rh_status reason)
{
    post(run_dropped, &(struct rail_work){.rh = user, .peer = peer, .reason = reason});
}

struct dataplane_callbacks bridge_from_data(rh_context *rh)
{
    return (struct dataplane_callbacks){.user = rh,
                                        .want_rails = want_rails,
                                        .rail_failed = rail_failed,
                                        .rail_released = rail_released,
                                        .dropped = dropped,
                                        .take_setup = rdma_take_setup,
                                        .ended = rdma_end_peer,
                                        .event = events_add};
}

struct shm_work {
    rh_context *rh;
    int error;
};

static void run_shm_unusable(void *argument)
{
    const struct shm_work *work = argument;
    oob_forgo_shared_memory(work->rh->oob, work->error);
}

static void shm_unusable(void *user, int error)
{
    rh_context *rh = user;
    event_thread_post(&rh->event_thread, run_shm_unusable, &(struct shm_work){rh, error},
                      sizeof(struct shm_work));
}

struct shm_links bridge_shared_memory(rh_context *rh)
{
    return (struct shm_links){
        .poller = &rh->poller, .settings = &rh->settings, .unusable = shm_unusable, .user = rh};
}

/* ---- From the control plane ---- */

static void enter(rh_context *rh)
{
    context_lock(rh);
    rh->dp.now = clock_now();
}

static void joined(void *user, const rh_error *why)
{
    rh_context *rh = user;
    struct oob_host_load load = oob_host_load(rh->oob);
    struct oob_locality locality = oob_locality(rh->oob);
    rh->local_rank = locality.rank;
    rh->local_size = locality.size;
    enter(rh);
    rh->shm.neighbours = (size_t)MAX(load.ranks - 1, 0);
    rh->waiters.oversubscribed = load.ranks > load.cpus;
    if (rh->join && rh->join->report == REPORT_BY_FLUSH)
        flush_note_failure(&rh->dp, why);
    if (rh->join)
        request_complete_with(&rh->dp, rh->join, why);
    rh->join = NULL;
    context_unlock(rh);
}

static void give_answer(rh_context *rh, struct answer *answer, const rh_error *why)
{
    answer->given = true;
    error_set(&answer->why, why->status, "%s", why->status == RH_OK ? "" : why->message);
    rh->dp.event_seq++;
}

static void fenced(void *user, const rh_error *why)
{
    rh_context *rh = user;
    enter(rh);
    give_answer(rh, &rh->fence, why);
    context_unlock(rh);
}

static void left(void *user, const rh_error *why)
{
    rh_context *rh = user;
    enter(rh);
    control_ops_fail(rh, RH_ALL_PEERS, &(rh_error){RH_CANCELLED, "this process has left"});
    give_answer(rh, &rh->leave, why);
    context_unlock(rh);
}

static void found(void *rh, uint64_t number, struct oob_value value, const rh_error *why)
{
    enter(rh);
    struct control_op *control_op = control_op_find(rh, number);
    if (control_op && why->status == RH_OK) {
        control_op->request->tag = value.version;
        control_op_fill(control_op, value.data, value.length, "the value");
    } else if (control_op) {
        control_op_close(control_op, why);
    }
    context_unlock(rh);
}

static void changed(void *rh, uint64_t number, uint64_t version, const rh_error *why)
{
    enter(rh);
    struct control_op *control_op = control_op_find(rh, number);
    if (control_op) {
        control_op->request->tag = version;
        control_op_close(control_op, why);
    }
    context_unlock(rh);
}

static bool listed(void *rh, uint64_t number, rh_listing *listing, const rh_error *why)
{
    enter(rh);
    struct control_op *control_op = control_op_find(rh, number);
    bool is_taken = control_op;
    if (control_op) {
        *control_op->listing = listing;
        control_op_close(control_op, why);
    }
    context_unlock(rh);
    return is_taken;
}

static void lookup_due(void *user)
{
    rh_context *rh = user;
    enter(rh);
    rh->dp.event_seq++;
    context_unlock(rh);
}

static void done(void *rh, uint64_t number, rh_peer peer, const rh_error *why)
{
    enter(rh);
    struct control_op *control_op = control_op_find(rh, number);
    if (control_op) {
        control_op->request->peer = peer;
        control_op_close(control_op, why);
    }
    context_unlock(rh);
}

static void user_message_came(void *rh, rh_peer peer, struct blob *message)
{
    enter(rh);
    control_rx_deliver(rh, peer, message);
    context_unlock(rh);
}

static void user_messages_ended(void *user, rh_peer peer, const rh_error *why)
{
    rh_context *rh = user;
    enter(rh);
    control_rx_end_peer(rh, peer, why);
    if (peer >= rh->identity.size)
        tombstones_add(rh, peer);
    context_unlock(rh);
}

static void peer_met(void *user, rh_peer peer, const char *name)
{
    rh_context *rh = user;
    char words[RH_DIAGNOSIS_MAX];
    snprintf(words, sizeof words, "met %s", name);
    enter(rh);
    if (endpoint_table_meet(&rh->dp, peer, name))
        events_add(rh, RH_EVENT_PEER_MET, peer, RH_OK, words);
    else
        dropped(rh, peer, RH_NO_MEMORY);
    collectives_note_return(rh, peer);
    context_unlock(rh);
}

/* The data plane may have said so already. */
static void peer_stalled(void *user, rh_peer peer, bool stalled, const char *words)
{
    rh_context *rh = user;
    enter(rh);
    const struct endpoint *endpoint = endpoint_find(&rh->dp, peer);
    if (!endpoint || !endpoint->health.unresponsive)
        events_add(rh, stalled ? RH_EVENT_PEER_UNRESPONSIVE : RH_EVENT_PEER_RESPONSIVE, peer, RH_OK, words);
    context_unlock(rh);
}

static struct link *open_link(rh_context *rh, struct channel *channel)
{
    if (channel->path.shares_memory)
        return shm_link_open(&rh->shm, channel);
    if (channel->tls)
        return tls_link_open(&rh->poller, &rh->record_spares, &rh->settings, &rh->log, channel);
    return tcp_link_open(&rh->poller, &rh->settings, &rh->log, channel);
}

static void rail_ready(void *user, rh_peer peer, struct channel *channel)
{
    rh_context *rh = user;
    struct rail_failure failure = {.rail_id = channel->path.rail_id};
    enter(rh);
    struct link *link = open_link(rh, channel);
    if (link) {
        dataplane_attach(&rh->dp, peer, link);
        if (!channel->path.shares_memory)
            rdma_meet(rh, peer, &channel->path);
    } else {
        text_copy(failure.cause, sizeof failure.cause, errno_text(errno));
        rail_failed(rh, peer, &failure);
    }
    context_unlock(rh);
}

static bool takes_socket(void *rh, rh_peer peer)
{
    context_lock(rh);
    bool welcome = socket_is_welcome(rh, peer);
    context_unlock(rh);
    return welcome;
}

static void socket_ready(void *rh, uint64_t request_id, rh_peer peer, int fd)
{
    enter(rh);
    socket_deliver(rh, request_id, peer, fd);
    context_unlock(rh);
}

static void path_dead(void *rh, rh_peer peer, const char *why)
{
    enter(rh);
    events_add(rh, RH_EVENT_RAIL_DOWN, peer, RH_OK, why);
    context_unlock(rh);
}

static void peer_gone(void *user, rh_peer peer, const rh_error *why)
{
    rh_context *rh = user;
    enter(rh);
    rh->events.unlogged = oob_has_failed(rh->oob);
    rh->collectives.job_has_failed = oob_has_failed(rh->oob);
    dataplane_end_peer(&rh->dp, peer, why);
    socket_end_peer(rh, peer, why);
    context_unlock(rh);
}

static void peer_died(void *rh, rh_peer peer)
{
    enter(rh);
    collectives_note_death(rh, peer);
    context_unlock(rh);
}

static void descriptors_short(void *user)
{
    rh_context *rh = user;
    enter(rh);
    dataplane_release_idle(&rh->dp);
    context_unlock(rh);
}

static struct blob *report(void *rh, Status__Report *begun)
{
    enter(rh);
    struct blob *packed = status_report(rh, begun);
    context_unlock(rh);
    return packed;
}

struct oob_callbacks bridge_from_control(rh_context *rh)
{
    return (struct oob_callbacks){
        .user = rh,
        .joined = joined,
        .fenced = fenced,
        .left = left,
        .aborted = abort_has_spread,
        .found = found,
        .changed = changed,
        .listed = listed,
        .lookup_due = lookup_due,
        .rail_ready = rail_ready,
        .path_dead = path_dead,
        .peer_gone = peer_gone,
        .peer_died = peer_died,
        .peer_stalled = peer_stalled,
        .descriptors_short = descriptors_short,
        .peer_met = peer_met,
        .done = done,
        .report = report,
        .user_message_came = user_message_came,
        .user_messages_ended = user_messages_ended,
        .takes_socket = takes_socket,
        .socket_ready = socket_ready,
    };
}
