#include "dataplane/tag/receive.h"

#include "dataplane/core/guard.h"
#include "dataplane/core/handle.h"
#include "dataplane/core/operation.h"
#include "dataplane/rail/tx.h"

static void tie(struct endpoint *endpoint, struct request *request)
{
    request->state = REQUEST_MOVING;
    request->peer = endpoint->peer;
    list_remove(&request->in_endpoint);
    operation_enter(endpoint, request, false);
}

struct request *receive_match(struct endpoint *endpoint, uint64_t tag, bool of_team)
{
    struct matcher *matcher = tag_matcher(&endpoint->dp->tag, of_team);
    struct posted *posted = matcher_find_posted(matcher, endpoint->peer, tag);
    if (!posted)
        return NULL;
    matcher_unpost(matcher, posted);
    struct request *request = CONTAINER_OF(posted, struct request, posted);
    tie(endpoint, request);
    return request;
}

bool receive_at_once(struct endpoint *endpoint, const struct frame *frame, const uint8_t *payload)
{
    struct dataplane *dp = endpoint->dp;
    struct matcher *matcher = tag_matcher(&dp->tag, frame->flags & FRAME_OF_TEAM);
    struct posted *posted = matcher_find_posted(matcher, endpoint->peer, frame->tag);
    struct request *request = posted ? CONTAINER_OF(posted, struct request, posted) : NULL;
    if (!request || frame->length > MIN(request->memory.total, GUARD_THRESHOLD) ||
        !layout_is_plain(&request->memory))
        return false;
    layout_write(&request->memory, 0, payload, frame->length);
    matcher_unpost(matcher, posted);
    list_remove(&request->in_endpoint);
    request->peer = endpoint->peer;
    request->tag = frame->tag;
    request->immediate = frame->word;
    request->length = frame->length;
    request_complete(dp, request);
    return true;
}

void receive_send_cts(struct endpoint *endpoint, uint64_t id, uint64_t wanted, uint64_t reply)
{
    tx_urgent(endpoint, &(struct frame){.kind = FRAME_CTS, .id = id, .reply = reply, .total = wanted});
}

void receive_accept(struct request *request, const struct envelope *envelope)
{
    uint64_t wanted = MIN(envelope->length, request->memory.total);
    request->tag = envelope->tag;
    request->immediate = envelope->immediate;
    request->length = envelope->length;
    if (wanted < envelope->length && request->status == RH_OK)
        request->status = RH_TRUNCATED;
    if (envelope->id) {
        request->remaining = wanted - MIN(wanted, envelope->available);
        receive_send_cts(request->endpoint, envelope->id, wanted, request->slot.id);
    }
    if (!request->remaining)
        operation_finish(request, RH_OK);
}

void receive_fill(struct request *request, struct unexpected *unexpected)
{
    struct envelope envelope = unexpected->envelope;
    bool orphan = unexpected_is_orphan(unexpected);
    guard_buffer(unexpected->endpoint->dp, &request->memory, envelope.length, RH_WRITE);
    if (!guard_write(&request->memory, 0, unexpected->data, MIN(envelope.available, request->memory.total)))
        operation_fault(request);
    unexpected_free(unexpected);
    if (orphan)
        operation_finish(request, request->endpoint->final_status.status);
    else
        receive_accept(request, &envelope);
}

bool receive_take_refusal(struct request *request, const struct frame *frame)
{
    if (frame->word != REFUSAL_FAULT || frame->total == 0 || frame->total > request->remaining)
        return endpoint_reject(request->endpoint, "a reply that does not fit its request");
    request->remaining -= frame->total;
    request->status = RH_REFUSED; /* also over RH_TRUNCATED, which promises a full buffer */
    request->refusal = REFUSAL_FAULT;
    operation_check(request);
    return true;
}

static struct unexpected *find_unexpected(struct dataplane *dp, const struct pattern *pattern)
{
    struct matcher *matcher = tag_matcher(&dp->tag, pattern->of_team);
    struct unmatched *unmatched = matcher->unmatched_count ? matcher_find_unmatched(matcher, pattern) : NULL;
    return unmatched ? CONTAINER_OF(unmatched, struct unexpected, unmatched) : NULL;
}

static struct request *open_receive(struct dataplane *dp, rh_peer peer, uint64_t tag, struct layout *buffer,
                                    struct completion completion)
{
    struct request *request = request_open(dp, REQUEST_RECEIVE, peer, completion);
    if (request) {
        request->tag = tag;
        layout_move(&request->memory, buffer);
    }
    return request;
}

static NOINLINE rh_status receive_unexpected(struct unexpected *unexpected, struct layout *buffer,
                                             struct completion completion)
{
    struct endpoint *endpoint = unexpected->endpoint;
    struct request *request =
        open_receive(endpoint->dp, endpoint->peer, unexpected->envelope.tag, buffer, completion);
    if (!request)
        return RH_NO_MEMORY;
    tie(endpoint, request);
    receive_fill(request, unexpected);
    return RH_OK;
}

/* `endpoint` is NULL for any peer. */
static rh_status post(struct dataplane *dp, struct endpoint *endpoint, const struct pattern *pattern,
                      struct layout *buffer, struct completion completion)
{
    struct request *request = open_receive(dp, pattern->peer, pattern->tag, buffer, completion);
    if (!request)
        return RH_NO_MEMORY;
    /* By fields: the caller has just stored them singly, and one wide load would have to wait for that. */
    request->posted.pattern = (struct pattern){pattern->peer, pattern->tag, pattern->mask, pattern->of_team};
    if (!matcher_post(tag_matcher(&dp->tag, pattern->of_team), &request->posted)) {
        request_discard(dp, request);
        return RH_NO_MEMORY;
    }
    request->endpoint = endpoint;
    list_append(endpoint ? &endpoint->tag.posted : &dp->tag.posted_for_any, &request->in_endpoint);
    if (endpoint && pattern->of_team)
        endpoint->team.used = true;
    if (endpoint)
        endpoint_arm_timer(endpoint);
    if (UNLIKELY(!list_empty(&dp->tag.starved)))
        credit_await(dp, pattern);
    return RH_OK;
}

rh_status receive_start(struct dataplane *dp, const struct pattern *pattern, struct layout *buffer,
                        struct completion completion)
{
    struct unexpected *unexpected = find_unexpected(dp, pattern);
    if (unexpected)
        return LAYOUT_PASS(copy, buffer, receive_unexpected(unexpected, &copy, completion));

    rh_status status = RH_OK;
    struct endpoint *endpoint =
        pattern->peer == RH_ANY_PEER ? NULL : endpoint_open_for(dp, pattern->peer, &status);
    if (!endpoint && pattern->peer != RH_ANY_PEER)
        return status;
    return post(dp, endpoint, pattern, buffer, completion);
}

rh_claim *receive_claim(struct unexpected *unexpected)
{
    rh_claim *claim = handle_open(unexpected->endpoint->dp, HANDLE_CLAIM, unexpected);
    if (claim) {
        unexpected_unlink(unexpected);
        unexpected->place = UNEXPECTED_CLAIMED;
    }
    return claim;
}

rh_status receive_claimed(struct dataplane *dp, rh_claim *claim, struct layout *buffer,
                          struct completion completion)
{
    rh_status status = receive_unexpected(handle_find(dp, HANDLE_CLAIM, claim), buffer, completion);
    if (status == RH_OK)
        handle_close(dp, HANDLE_CLAIM, claim);
    return status;
}

rh_status receive_discard(struct dataplane *dp, rh_claim *claim, struct completion completion)
{
    struct unexpected *unexpected = handle_find(dp, HANDLE_CLAIM, claim);
    struct request *request = request_open(dp, REQUEST_RECEIVE, unexpected->endpoint->peer, completion);
    if (!request)
        return RH_NO_MEMORY;
    request->tag = unexpected->envelope.tag;
    request->immediate = unexpected->envelope.immediate;
    request->length = unexpected->envelope.length;
    request_complete(dp, request);
    handle_close(dp, HANDLE_CLAIM, claim);
    unexpected_send_cts(unexpected, 0, 0);
    unexpected_free(unexpected);
    return RH_OK;
}

rh_status receive_probe(struct dataplane *dp, const struct pattern *pattern, rh_claim **claim,
                        rh_result *result)
{
    struct unexpected *unexpected = find_unexpected(dp, pattern);
    if (!unexpected) {
        credit_await(dp, pattern);
        rh_status status = dataplane_peer_status(dp, pattern->peer, NULL);
        return status == RH_OK ? RH_TIMEOUT : status;
    }
    if (result) {
        result->peer = unexpected->endpoint->peer;
        result->tag = unexpected->envelope.tag;
        result->immediate = unexpected->envelope.immediate;
        result->length = unexpected->envelope.length;
    }
    if (!claim)
        return RH_OK;
    *claim = receive_claim(unexpected);
    return *claim ? RH_OK : RH_NO_MEMORY;
}

static void unpost(struct dataplane *dp, struct request *request)
{
    matcher_unpost(tag_matcher(&dp->tag, request->posted.pattern.of_team), &request->posted);
}

void receive_cancel(struct dataplane *dp, struct request *request)
{
    if (request->state != REQUEST_WAITING)
        return;
    unpost(dp, request);
    list_remove(&request->in_endpoint);
    request->status = RH_CANCELLED;
    request_complete(dp, request);
}

void receive_cancel_all(struct dataplane *dp)
{
    list_for_each (request, &dp->tag.posted_for_any, struct request, in_endpoint)
        receive_cancel(dp, request);
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        list_for_each (request, &endpoint->tag.posted, struct request, in_endpoint)
            receive_cancel(dp, request);
}

void receive_end(struct request *request)
{
    if (request->state == REQUEST_WAITING)
        unpost(request->endpoint->dp, request);
}
