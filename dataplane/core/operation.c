#include "dataplane/core/operation.h"

#include "dataplane/rma/flush.h"
#include "dataplane/rma/initiator.h"
#include "dataplane/tag/handler.h"
#include "dataplane/tag/send.h"

void operation_enter(struct endpoint *endpoint, struct request *request, bool flushable)
{
    request->endpoint = endpoint;
    list_append(flushable ? &endpoint->flushable : &endpoint->moving, &request->in_endpoint);
}

struct request *operation_find(struct endpoint *endpoint, uint64_t id)
{
    struct request *request = slots_find(&endpoint->dp->requests, id);
    return request && request->endpoint == endpoint && request->state != REQUEST_DONE ? request : NULL;
}

void operation_check(struct request *request)
{
    if (request->state == REQUEST_MOVING && !request->remaining && !request->holds &&
        list_empty(&request->node) && request->endpoint->state != ENDPOINT_ENDED)
        operation_finish(request, RH_OK);
}

void operation_unhold(struct request *request)
{
    request->holds--;
    operation_check(request);
}

static void give_back(struct endpoint *endpoint, struct request *request)
{
    switch (request->kind) {
    case REQUEST_SEND:
        send_end(request);
        break;
    case REQUEST_RECEIVE:
        if (request->state == REQUEST_WAITING)
            matcher_unpost(&endpoint->dp->matcher, &request->posted);
        break;
    case REQUEST_PUT:
    case REQUEST_GET:
    case REQUEST_ATOMIC:
        access_end(request);
        break;
    case REQUEST_FLUSH:
        flush_end(request);
        break;
    case REQUEST_PULL:
        handler_end_pull(request);
        break;
    case REQUEST_SERVE:
        list_remove(&request->in_region);
        endpoint->serves--;
        break;
    case REQUEST_FOREIGN:
        break;
    }
}

void operation_finish(struct request *request, rh_status status)
{
    struct endpoint *endpoint = request->endpoint;
    if (status != RH_OK) {
        request->status = status;
        request->refusal = REFUSAL_NONE;
    }
    if (UNLIKELY(request->status != RH_OK) && request->report == REPORT_BY_FLUSH)
        operation_note_unreported(endpoint, request->status, request->refusal);
    give_back(endpoint, request);
    list_remove(&request->in_endpoint);
    list_remove(&request->node);
    request_complete(endpoint->dp, request);
    if (!list_empty(&endpoint->flushable))
        flush_advance(endpoint);
    if (UNLIKELY(endpoint->dp->leaving))
        endpoint_stir(endpoint);
}

rh_status operation_status_of(enum refusal refusal)
{
    switch (refusal) {
    case REFUSAL_NONE:
        return RH_OK;
    case REFUSAL_WITHDRAWN:
        return RH_CANCELLED;
    case REFUSAL_LEAVING:
        return RH_PEER_LEFT;
    case REFUSAL_TOO_MANY:
        return RH_LIMIT;
    default:
        return RH_REFUSED;
    }
}

void operation_refuse(struct request *request, enum refusal refusal)
{
    if (request->status != RH_OK)
        return;
    request->status = operation_status_of(refusal);
    request->refusal = refusal;
}

void operation_fault(struct request *request)
{
    request->status = RH_INVALID;
    request->refusal = REFUSAL_FAULT;
}

void operation_note_unreported(struct endpoint *endpoint, rh_status status, enum refusal refusal)
{
    if (status != RH_OK)
        unreported_add(&endpoint->unreported, (struct failure){status, refusal});
}

/* Empty data would complete a receive whose message is still landing. */
static bool expects_data(const struct request *request, const struct frame *frame)
{
    bool fills = request->kind == REQUEST_GET ||
                 (frame->length && (request->kind == REQUEST_RECEIVE || request->kind == REQUEST_PULL));
    return fills && request->state == REQUEST_MOVING && frame->length <= request->remaining &&
           frame->length <= request->memory.total && frame->position <= request->memory.total - frame->length;
}

bool operation_begin_data(struct endpoint *endpoint, struct landing *landing)
{
    const struct frame *frame = &landing->frame;
    struct request *request = operation_find(endpoint, frame->id);
    if (!request || !expects_data(request, frame))
        return endpoint_reject(endpoint, "data that nothing had asked for");
    request->holds++;
    landing->request = request;
    landing->memory = &request->memory;
    landing->position = frame->position;
    landing->room = frame->length;
    return true;
}

void operation_finish_data(struct endpoint *endpoint, struct landing *landing)
{
    struct request *request = landing->request;
    if (landing->frame.length > request->remaining)
        endpoint_reject(endpoint, "the same data twice");
    else
        request->remaining -= landing->frame.length;
    operation_unhold(request);
}
