#include "dataplane/rma/flush.h"

#include "base/error.h"
#include "dataplane/core/explain.h"
#include "dataplane/core/operation.h"
#include "dataplane/rail/tx.h"

#include <stdatomic.h>

static void part_done(struct dataplane *dp, struct request *whole)
{
    if (--whole->holds == 0)
        request_complete(dp, whole);
}

/* Without the acknowledgement, what it has confirmed would pass for lost if the peer died next. */
void flush_launch(struct request *flush)
{
    struct endpoint *endpoint = flush->endpoint;
    list_remove(&flush->node);
    endpoint->rma.flushes_in_backlog--;
    endpoint->rma.unflushed = false;
    tx_urgent(endpoint, &(struct frame){.kind = FRAME_FLUSH, .flags = FRAME_ACK_NOW, .id = flush->slot.id});
}

/* A flush that timed out and still covers everything. Taking it over keeps a caller who tries again and again
 * from piling them up. */
static struct request *left_over(const struct endpoint *endpoint, bool asks)
{
    struct request *last = list_last(&endpoint->flushable, struct request, in_endpoint);
    if (!last || last->kind != REQUEST_FLUSH || last->flush.whole->report != REPORT_TO_NOBODY)
        return NULL;
    return !asks || last == list_last(&endpoint->tag.backlog, struct request, node) ? last : NULL;
}

static void line_up(struct request *flush)
{
    flush->state = REQUEST_WAITING;
    list_append(&flush->endpoint->tag.backlog, &flush->node);
    flush->endpoint->rma.flushes_in_backlog++;
}

static void make_part_of(struct request *flush, struct request *whole)
{
    flush->flush.whole = whole;
    flush->flush.epoch = flush->endpoint->unreported.epoch;
    whole->holds++;
}

static bool flush_endpoint(struct endpoint *endpoint, struct request *whole)
{
    if (!unreported_note_flush(&endpoint->unreported))
        return false;
    if (endpoint->state != ENDPOINT_OPEN)
        return true;
    bool asks = endpoint->rma.unflushed || !list_empty(&endpoint->tag.backlog);
    if (list_empty(&endpoint->flushable)) {
        endpoint->rma.notified_late = false;
        if (!asks) {
            unreported_confirm(&endpoint->unreported, endpoint->unreported.epoch);
            return true;
        }
    }
    struct request *flush = left_over(endpoint, asks);
    if (flush) {
        part_done(endpoint->dp, flush->flush.whole);
        make_part_of(flush, whole);
        return true;
    }
    flush = request_open_silent(endpoint->dp, REQUEST_FLUSH, endpoint->peer);
    if (!flush)
        return false;
    operation_enter(endpoint, flush, true);
    make_part_of(flush, whole);
    flush->flush.asked_twice = false;
    if (asks)
        line_up(flush);
    else
        flush->state = REQUEST_MOVING;
    tx_schedule(endpoint);
    return true;
}

struct request *flush_start(struct dataplane *dp, rh_peer peer)
{
    atomic_thread_fence(memory_order_seq_cst); /* for puts into mapped regions */
    rh_request *handle;
    struct request *whole =
        request_open(dp, REQUEST_EXTERNAL, peer, (struct completion){&(rh_op){0}, &handle});
    if (!whole)
        return NULL;
    whole->holds = 1;
    bool started = true;
    if (peer == RH_ALL_PEERS) {
        list_for_each (endpoint, &dp->all, struct endpoint, in_all)
            started = started && flush_endpoint(endpoint, whole);
    } else {
        struct endpoint *endpoint = endpoint_find(dp, peer);
        started = !endpoint || flush_endpoint(endpoint, whole);
    }
    if (!started)
        request_abandon(dp, whole);
    part_done(dp, whole);
    return started ? whole : NULL;
}

static void explain_loss(const struct endpoint *endpoint, rh_error *why)
{
    dataplane_peer_status(endpoint->dp, endpoint->peer, why);
    error_append(why, "\n  it may not have got all that was sent to it");
}

/* Whatever the endpoint keeps for this thread is taken. It goes into `first`, unless that has a failure. */
static void take_failure(struct endpoint *endpoint, rh_error *first)
{
    struct failure failure = unreported_take(&endpoint->unreported);
    if (failure.status != RH_OK && first->status == RH_OK)
        explain_status(endpoint, failure.status, failure.refusal, first);
}

static void take_peerless(struct dataplane *dp, rh_error *first)
{
    rh_status forgotten = unreported_take(&dp->rma.forgotten).status;
    error_clear(first);
    if (dp->rma.unreported.status != RH_OK)
        *first = dp->rma.unreported;
    else if (forgotten != RH_OK)
        error_set(first, forgotten, "an operation failed with a process that has since ended: %s",
                  rh_status_text(forgotten));
    error_clear(&dp->rma.unreported);
}

/* A loss comes last, since it is told every time. */
static void take_all_failures(struct dataplane *dp, rh_error *first)
{
    const struct endpoint *lossy = NULL;
    take_peerless(dp, first);
    list_for_each (endpoint, &dp->all, struct endpoint, in_all) {
        take_failure(endpoint, first);
        if (endpoint->rma.lost_data && !lossy)
            lossy = endpoint;
    }
    if (lossy && first->status == RH_OK)
        explain_loss(lossy, first);
}

static rh_status give(const rh_error *outcome, rh_error *why)
{
    return outcome->status == RH_OK ? error_clear(why)
                                    : error_set(why, outcome->status, "%s", outcome->message);
}

rh_status flush_outcome(struct dataplane *dp, rh_peer peer, rh_error *why)
{
    rh_error outcome;
    error_clear(&outcome);
    struct endpoint *endpoint = endpoint_find(dp, peer);
    if (peer == RH_ALL_PEERS)
        take_all_failures(dp, &outcome);
    else if (endpoint)
        take_failure(endpoint, &outcome);
    if (endpoint && endpoint->rma.lost_data && outcome.status == RH_OK)
        explain_loss(endpoint, &outcome);
    return give(&outcome, why);
}

rh_status flush_last_outcome(struct dataplane *dp, rh_error *why)
{
    rh_error outcome;
    take_peerless(dp, &outcome);
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        if (!endpoint_was_given_up(endpoint) || endpoint->unreported.first.refusal != REFUSAL_NONE)
            take_failure(endpoint, &outcome);
    return give(&outcome, why);
}

void flush_note_end(struct endpoint *endpoint, bool undelivered)
{
    rh_status final_status = endpoint->final_status.status;

    /* A goodbye brings any refusal along. Any other end may have cut one off. */
    if (undelivered ||
        (final_status != RH_PEER_LEFT && unreported_has_unconfirmed_access(&endpoint->unreported)))
        operation_note_unreported(endpoint, final_status, REFUSAL_NONE);
    endpoint->rma.lost_data = undelivered;
    if (undelivered && endpoint->dp->rma.undelivered.status == RH_OK && !endpoint_was_given_up(endpoint))
        explain_loss(endpoint, &endpoint->dp->rma.undelivered);
}

void flush_note_failure(struct dataplane *dp, const rh_error *why)
{
    if (dp->rma.unreported.status == RH_OK && why->status != RH_OK)
        dp->rma.unreported = *why;
}

void flush_note_forgetting(struct endpoint *endpoint)
{
    if (endpoint_was_given_up(endpoint))
        return;
    unreported_merge(&endpoint->dp->rma.forgotten, &endpoint->unreported);
    struct failure failure = endpoint->unreported.first;
    if (failure.status != RH_OK && endpoint->dp->rma.unreported.status == RH_OK)
        explain_status(endpoint, failure.status, failure.refusal, &endpoint->dp->rma.unreported);
}

bool flush_take_reply(struct request *flush)
{
    if (flush->state != REQUEST_WAITING || !list_empty(&flush->node))
        return endpoint_reject(flush->endpoint, "a reply to a flush that was not sent");
    flush->state = REQUEST_MOVING;
    flush_advance(flush->endpoint);
    return true;
}

/* All that the flush waited for has ended, so every notification that it covers is in line by now. */
static void ask_again(struct request *flush)
{
    flush->endpoint->rma.notified_late = false;
    flush->flush.asked_twice = true;
    line_up(flush);
    tx_schedule(flush->endpoint);
}

/* Not through operation_finish(), which would come back here for each flush in a row. */
void flush_advance(struct endpoint *endpoint)
{
    for (struct request *first; (first = list_first(&endpoint->flushable, struct request, in_endpoint));) {
        if (first->kind != REQUEST_FLUSH || first->state != REQUEST_MOVING)
            return;
        if (UNLIKELY(endpoint->rma.notified_late) && !first->flush.asked_twice &&
            !endpoint_is_over(endpoint)) {
            ask_again(first);
            return;
        }
        if (!endpoint_is_over(endpoint))
            unreported_confirm(&endpoint->unreported, first->flush.epoch);
        list_remove(&first->in_endpoint);
        flush_end(first);
        request_complete(endpoint->dp, first);
        if (endpoint->dp->leaving)
            endpoint_schedule(endpoint);
    }
}

/* A caller whose flush has timed out may be polling, in order to try again. */
void flush_end(struct request *flush)
{
    flush->endpoint->dp->event_seq += flush->flush.whole->report == REPORT_TO_NOBODY;
    flush->endpoint->rma.flushes_in_backlog -= !list_empty(&flush->node);
    part_done(flush->endpoint->dp, flush->flush.whole);
}
