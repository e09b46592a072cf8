#include "dataplane/core/operation.h"

void operation_enter(struct endpoint *endpoint, struct request *request, bool flushable)
{
    request->endpoint = endpoint;
    list_append(flushable ? &endpoint->flushable : &endpoint->moving, &request->in_endpoint);
}

struct request *operation_find(struct endpoint *endpoint, uint64_t id)
{
    struct request *request = handle_table_find(&endpoint->dp->requests, id);
    if (UNLIKELY(!request || request->state == REQUEST_DONE))
        request = map_get(&endpoint->dp->cancelled, map_key(id, 0));
    return request && request->endpoint == endpoint ? request : NULL;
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

void operation_finish(struct request *request, rh_status status)
{
    struct endpoint *endpoint = request->endpoint;
    if (status != RH_OK) {
        request->status = status;
        request->refusal = REFUSAL_NONE;
    }
    if (UNLIKELY(request->status != RH_OK) && request->report == REPORT_BY_FLUSH)
        operation_note_unreported(endpoint, request->status, request->refusal);
    const struct request_ops *ops = endpoint->dp->request_ops;
    ops[request->kind].release(request);
    list_remove(&request->in_endpoint);
    list_remove(&request->node);
    request_complete(endpoint->dp, request);
    const struct request *first = list_first(&endpoint->flushable, struct request, in_endpoint);
    if (first && ops[first->kind].at_front)
        ops[first->kind].at_front(endpoint);
    if (UNLIKELY(endpoint->dp->leaving))
        endpoint_schedule(endpoint);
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
