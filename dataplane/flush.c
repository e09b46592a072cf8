#include "dataplane/flush.h"

#include "base/error.h"
#include "dataplane/explain.h"
#include "dataplane/operation.h"
#include "dataplane/output.h"

static void part_done(struct dataplane *dp, struct request *whole)
{
    if (--whole->holds == 0)
        request_complete(dp, whole);
}

void flush_launch(struct request *flush)
{
    struct endpoint *endpoint = flush->endpoint;
    list_remove(&flush->node);
    endpoint->flushes_in_backlog--;
    endpoint->unflushed = false;
    output_urgent(endpoint, &(struct frame){.kind = FRAME_FLUSH, .id = flush->slot.id});
}

/* A flush that timed out and still covers everything. Taking it over keeps a caller who tries again and
 * again from piling them up. */
static struct request *left_over(const struct endpoint *endpoint, bool asks)
{
    struct request *last = list_last(&endpoint->flushable, struct request, in_endpoint);
    if (!last || last->kind != REQUEST_FLUSH || last->whole->report != REPORT_TO_NOBODY)
        return NULL;
    return !asks || last == list_last(&endpoint->backlog, struct request, node) ? last : NULL;
}

static bool flush_endpoint(struct endpoint *endpoint, struct request *whole)
{
    bool asks = endpoint->unflushed || !list_empty(&endpoint->backlog);
    if (endpoint->state != ENDPOINT_OPEN || (!asks && list_empty(&endpoint->flushable)))
        return true;
    struct request *flush = left_over(endpoint, asks);
    if (flush) {
        part_done(endpoint->dp, flush->whole);
        flush->whole = whole;
        whole->holds++;
        return true;
    }
    flush = request_open_silent(endpoint->dp, REQUEST_FLUSH, endpoint->peer);
    if (!flush)
        return false;
    flush->whole = whole;
    whole->holds++;
    operation_enter(endpoint, flush, true);
    if (asks) {
        list_append(&endpoint->backlog, &flush->node);
        endpoint->flushes_in_backlog++;
    } else {
        flush->state = REQUEST_MOVING;
    }
    output_hurry(endpoint);
    return true;
}

struct request *flush_start(struct dataplane *dp, rh_peer peer)
{
    rh_request *handle;
    struct request *whole = request_open(dp, REQUEST_FOREIGN, peer, (struct order){&(rh_op){0}, &handle});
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

static rh_status take_unreported(struct endpoint *endpoint, rh_error *why)
{
    rh_status status = endpoint ? endpoint->unreported.status : RH_OK;
    if (status == RH_OK)
        return error_clear(why);
    explain_status(endpoint, status, endpoint->unreported.refusal, why);
    endpoint->unreported.status = RH_OK;
    return status;
}

rh_status flush_outcome(struct dataplane *dp, rh_peer peer, rh_error *why)
{
    if (peer != RH_ALL_PEERS)
        return take_unreported(endpoint_find(dp, peer), why);
    rh_status first = error_clear(why);
    list_for_each (endpoint, &dp->all, struct endpoint, in_all) {
        rh_status status = take_unreported(endpoint, first == RH_OK ? why : NULL);
        if (first == RH_OK)
            first = status;
    }
    return first;
}

rh_status flush_refusal(struct dataplane *dp, rh_error *why)
{
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        if (endpoint->unreported.status != RH_OK && endpoint->unreported.refusal != REFUSAL_NONE)
            return take_unreported(endpoint, why);
    return error_clear(why);
}

bool flush_take_reply(struct request *flush)
{
    if (flush->state != REQUEST_WAITING || !list_empty(&flush->node))
        return endpoint_reject(flush->endpoint, "a reply to a flush that was not sent");
    flush->state = REQUEST_MOVING;
    flush_advance(flush->endpoint);
    return true;
}

/* Not through operation_finish(), which would come back here for each flush in a row. */
void flush_advance(struct endpoint *endpoint)
{
    for (struct request *first; (first = list_first(&endpoint->flushable, struct request, in_endpoint));) {
        if (first->kind != REQUEST_FLUSH || first->state != REQUEST_MOVING)
            return;
        list_remove(&first->in_endpoint);
        flush_end(first);
        request_complete(endpoint->dp, first);
        if (endpoint->dp->leaving)
            endpoint_stir(endpoint);
    }
}

void flush_end(struct request *flush)
{
    flush->endpoint->flushes_in_backlog -= !list_empty(&flush->node);
    part_done(flush->endpoint->dp, flush->whole);
}
