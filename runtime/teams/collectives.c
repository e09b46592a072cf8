#include "runtime/teams/collectives.h"

#include "base/error.h"
#include "base/hash.h"
#include "collective/team.h"
#include "dataplane/expel.h"
#include "dataplane/rma/flush.h"
#include "dataplane/team/notice.h"
#include "dataplane/team/transfer.h"
#include "runtime/context.h"
#include "runtime/control/numbering.h"
#include "runtime/progress/result.h"

#include <stdio.h>
#include <string.h>

void collectives_schedule(rh_context *rh)
{
    rh->dp.team.due = true;
}

/* ---- The transport ---- */

static rh_status send_message(void *user, const struct transfer *transfer)
{
    return team_transfer_send(&((rh_context *)user)->dp, transfer->peer, transfer->tag, transfer->header,
                              (struct iovec){transfer->data, transfer->length}, transfer->lane);
}

static rh_status receive_message(void *user, const struct transfer *transfer)
{
    return team_transfer_receive(&((rh_context *)user)->dp, transfer->peer, transfer->tag,
                                 (struct iovec){transfer->data, transfer->length}, transfer->lane);
}

static void cancel(void *user, uint64_t tag, uint64_t mask)
{
    team_transfer_cancel(&((rh_context *)user)->dp, tag, mask);
}

struct resolve_work {
    rh_context *rh;
    struct lane *lane;
    const char *uri;
    rh_peer *peer;
};

static void look_up_uri(void *argument)
{
    const struct resolve_work *work = argument;
    rh_peer peer;
    rh_error why;
    rh_status status = peer_number_by_uri(work->rh, work->uri, &peer, &why);
    context_lock(work->rh);
    if (status == RH_OK)
        *work->peer = peer;
    else
        log_warn(&work->rh->log, "cannot admit a process to a team: %s", why.message);
    teams_end_transfer(work->lane, RH_ANY_PEER, RH_OK);
    collectives_schedule(work->rh);
    context_unlock(work->rh);
}

static rh_status resolve(void *user, struct lane *lane, const char *uri, rh_peer *peer)
{
    struct resolve_work work = {user, lane, uri, peer};
    if (!work.rh->oob)
        return RH_OK;
    return event_thread_post(&work.rh->event_thread, look_up_uri, &work, sizeof work) ? TRANSFER_PENDING
                                                                                      : RH_NO_MEMORY;
}

static void notify(void *user, rh_peer peer, const Team__Notice *notice)
{
    rh_context *rh = user;
    uint8_t *bytes =
        context_knows(rh, peer) ? notice_queue(&rh->dp, peer, team__notice__get_packed_size(notice)) : NULL;
    if (bytes)
        team__notice__pack(notice, bytes);
}

/* A process outside the job is forgotten some time after its end, but by then its teams have heard of that.
 */
static enum condition condition(void *user, rh_peer peer, rh_error *why)
{
    rh_context *rh = user;
    const struct endpoint *endpoint = endpoint_find(&rh->dp, peer);
    rh_status status = context_knows(rh, peer) ? dataplane_peer_status(&rh->dp, peer, why)
                                               : error_set(why, RH_PEER_LOST, "it has ended");
    if (endpoint && endpoint->team.has_expelled_us) {
        error_set(why, RH_EXPELLED, "%s has expelled this process", endpoint_name(endpoint));
        return PEER_HAS_EXPELLED_US;
    }
    if (status == RH_OK)
        return MEMBER_WELL;
    if (rh->collectives.job_has_failed)
        return PEER_HAS_EXPELLED_US;
    if (status == RH_PEER_LEFT)
        return MEMBER_LEFT;
    if (map_get(&rh->collectives.dead, map_key((uint64_t)peer, 0)))
        return MEMBER_DEAD;
    return endpoint && endpoint->team.knows_of_expulsion ? MEMBER_FENCED : MEMBER_UNREACHABLE;
}

static void end_dead_peer(rh_context *rh, rh_peer peer, const char *name)
{
    rh_error why;
    error_set(&why, RH_PEER_LOST, "%s is lost: it ended without leaving the job", name);
    map_put(&rh->collectives.dead, map_key((uint64_t)peer, 0), rh);
    dataplane_end_peer(&rh->dp, peer, &why);
}

static void give_up(void *user, rh_peer peer, enum condition known)
{
    rh_context *rh = user;
    rh_status status;
    struct endpoint *endpoint = endpoint_for(&rh->dp, peer, &status);
    if (!endpoint)
        dataplane_end_peer(&rh->dp, peer, &(rh_error){RH_NO_MEMORY, "this process ran out of memory"});
    else if (known == MEMBER_DEAD)
        end_dead_peer(rh, peer, endpoint_name(endpoint));
    else if (known == MEMBER_EXCLUDED)
        endpoint->team.left_out = true;
    else
        expel_begin(endpoint);
}

struct expel_work {
    struct oob *oob;
    rh_peer peer;
};

static void run_expel(void *argument)
{
    const struct expel_work *work = argument;
    oob_expel(work->oob, work->peer);
}

static void drop_from_job(void *user, rh_peer peer)
{
    rh_context *rh = user;
    if (rh->oob)
        event_thread_post_or_fail(&rh->event_thread, run_expel, &(struct expel_work){rh->oob, peer},
                                  sizeof(struct expel_work));
}

static void complete(void *user, void *owner, uint64_t number, const rh_error *why)
{
    rh_context *rh = user;
    struct request *request = owner;
    struct collective_counters *counters = &rh->collectives.counters;
    counters->succeeded += !why;
    counters->failed += why != NULL;
    if (--counters->running == 0)
        counters->time += clock_now_coarse() - counters->since;
    request->tag = number;
    if (UNLIKELY(request->report == REPORT_BY_FLUSH)) {
        list_remove(&request->in_endpoint);
        rh->dp.event_seq++;
    }
    if (UNLIKELY(why) && request->report == REPORT_BY_FLUSH)
        flush_note_failure(&rh->dp, why);
    if (UNLIKELY(why))
        request_complete_with(&rh->dp, request, why);
    else
        request_complete(&rh->dp, request);
}

/* ---- Progress ---- */

static NOINLINE void take_news(rh_context *rh)
{
    struct dataplane *dp = &rh->dp;
    struct teams *teams = &rh->collectives.teams;
    if (dp->leaving && !teams->leaving)
        teams_leave(teams);
    for (struct notice *notice; (notice = notice_next(dp)); notice_free(notice))
        if (!teams_take_notice(teams, notice->endpoint->peer, notice->bytes, notice->length))
            endpoint_reject(notice->endpoint, "a notice that makes no sense, or that there is no memory for");
    bool peers_changed = dp->team.peers_changed;
    dp->team.peers_changed = false;
    if (peers_changed && !dp->leaving)
        teams_review_peers(teams);
    dp->event_seq += !list_empty(&teams->all);
}

void collectives_run(void *user)
{
    rh_context *rh = user;
    struct dataplane *dp = &rh->dp;
    for (struct transfer_end end; team_transfer_next(dp, &end);)
        teams_end_transfer(end.user, end.peer, end.status);
    if (UNLIKELY(!list_empty(&dp->team.notices) || dp->team.peers_changed || dp->leaving))
        take_news(rh);
    teams_progress(&rh->collectives.teams);
}

bool collectives_refuse_message(void *rh, rh_peer peer, uint64_t tag)
{
    return teams_refuse_message(&((rh_context *)rh)->collectives.teams, peer, tag);
}

/* Only ranks and members are remembered, so that a server's many clients leave nothing behind. */
void collectives_note_death(rh_context *rh, rh_peer peer)
{
    char name[CHANNEL_PEER_NAME_MAX];
    char label[2 * CHANNEL_PEER_NAME_MAX];
    bool is_member = teams_have_member(&rh->collectives.teams, peer);
    if (is_member || peer < rh->identity.size)
        map_put(&rh->collectives.dead, map_key((uint64_t)peer, 0), rh);
    if (!is_member)
        return;
    oob_peer_name(rh->oob, peer, name);
    snprintf(label, sizeof label, "%s: %s", rh->identity.name, name);
    end_dead_peer(rh, peer, label);
    dataplane_note_peer_change(&rh->dp);
}

void collectives_note_return(rh_context *rh, rh_peer peer)
{
    map_remove(&rh->collectives.dead, map_key((uint64_t)peer, 0));
}

/* ---- Waiting ---- */

void collectives_track(rh_context *rh, struct request *request)
{
    if (rh->collectives.counters.running++ == 0)
        rh->collectives.counters.since = clock_now_coarse();
    if (UNLIKELY(request->report == REPORT_BY_FLUSH)) {
        request->remaining = ++rh->collectives.unsignaled_count;
        list_append(&rh->collectives.unsignaled, &request->in_endpoint);
    }
    collectives_schedule(rh);
}

struct unsignaled_wait {
    struct wait wait;
    uint64_t last; /* a request keeps its place in the order in `remaining` */
};

static const struct request *oldest_unsignaled(const rh_context *rh)
{
    return list_first(&rh->collectives.unsignaled, struct request, in_endpoint);
}

static bool unsignaled_are_done(struct wait *wait)
{
    const struct request *oldest = oldest_unsignaled(wait->rh);
    return !oldest || oldest->remaining > CONTAINER_OF(wait, struct unsignaled_wait, wait)->last;
}

rh_status collectives_await_unsignaled(rh_context *rh, int timeout_ms, rh_error *why)
{
    struct unsignaled_wait waiting = {
        {.rh = rh, .is_over = unsignaled_are_done, .peer = RH_ANY_PEER, .aim = WAIT_TO_FLUSH},
        rh->collectives.unsignaled_count};
    if (!oldest_unsignaled(rh) || wait_until(&waiting.wait, timeout_ms) == RH_OK)
        return RH_OK;
    rh_peer peer;
    result_begin_timeout(rh, timeout_ms, why);
    collectives_explain(rh, oldest_unsignaled(rh), &peer, why);
    return RH_TIMEOUT;
}

bool collectives_explain(const rh_context *rh, const struct request *request, rh_peer *peer, rh_error *why)
{
    struct team *team;
    if (request->kind != REQUEST_EXTERNAL || !teams_explain(&rh->collectives.teams, request, &team, why))
        return false;
    bool transfers = team && run_is_busy(&team->run);
    const struct request *transfer = transfers ? team_transfer_find(&rh->dp, team->id, TAG_OF_TEAM) : NULL;
    *peer = transfer ? transfer->peer : RH_ANY_PEER;
    if (transfer)
        error_append(why, "; it is at a step with member %d, %s%s", team_rank_of(team, *peer),
                     endpoint_name(transfer->endpoint),
                     transfer->endpoint->health.unresponsive ? ", which does not answer" : "");
    return true;
}

/* ---- Start and end ---- */

void collectives_init(rh_context *rh)
{
    const struct transport transport = {rh,     send_message, receive_message, resolve,       cancel,
                                        notify, condition,    give_up,         drop_from_job, complete};
    const char *name = rh->identity.name;
    teams_init(&rh->collectives.teams, &transport, bytes_hash(name, (size_t)(strrchr(name, '.') - name)),
               rh->identity.rank, rh->identity.size);
    list_init(&rh->collectives.unsignaled);
}

void collectives_free(struct collectives *collectives)
{
    teams_free(&collectives->teams);
    map_free(&collectives->dead);
}
