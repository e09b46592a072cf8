#include "dataplane/core/request.h"

#include "dataplane/core/explain.h"
#include "dataplane/core/handle.h"
#include "dataplane/core/queue.h"

#include <stdlib.h>
#include <string.h>

/* Field by field: clearing the whole struct would cost as much as the rest of a small send. */
struct request *request_open_silent(struct dataplane *dp, enum request_kind kind, rh_peer peer)
{
    struct request *request = handle_table_take(&dp->requests);
    if (!request)
        return NULL;
    request->kind = kind;
    request->state = REQUEST_WAITING;
    request->report = REPORT_TO_NOBODY;
    request->began = dp->now;
    request->status = RH_OK;
    request->refusal = REFUSAL_NONE;
    request->immediate = 0;
    request->peer = peer;
    request->tag = 0;
    request->length = 0;
    request->user = NULL;
    request->endpoint = NULL;
    list_init(&request->in_endpoint);
    list_init(&request->node);
    request->flags = 0;
    request->holds = 0;
    request->remaining = 0;
    request->memory.pieces = NULL;
    request->message = NULL;
    return request;
}

struct request *request_open(struct dataplane *dp, enum request_kind kind, rh_peer peer,
                             struct completion completion)
{
    struct request *request = request_open_silent(dp, kind, peer);
    if (!request)
        return NULL;
    request->user = completion.op->user;
    request->flags = completion.op->flags;
    if (completion.op->callback) {
        request->report = REPORT_BY_CALLBACK;
        request->callback = completion.op->callback;
    } else if (completion.op->queue) {
        request->report = REPORT_BY_QUEUE;
        request->queue = queue_find(dp, completion.op->queue);
        request->queue->expected++;
    } else {
        request->report = completion.handle ? REPORT_BY_HANDLE : REPORT_BY_FLUSH;
    }
    if (completion.handle)
        *completion.handle = handle_from_id(request->slot.id);
    return request;
}

static void release(struct dataplane *dp, struct request *request)
{
    if (request->kind == REQUEST_EXTERNAL)
        free(request->message);
    handle_table_give(&dp->requests, &request->slot);
}

void request_discard(struct dataplane *dp, struct request *request)
{
    if (request->report == REPORT_BY_QUEUE)
        request->queue->expected--;
    layout_free(&request->memory, &dp->pool);
    release(dp, request);
}

void request_complete(struct dataplane *dp, struct request *request)
{
    request->state = REQUEST_DONE;
    layout_free(&request->memory, &dp->pool);
    switch (request->report) {
    case REPORT_BY_HANDLE:
        break;
    case REPORT_BY_CALLBACK:
        list_append(&dp->callbacks_due, &request->node);
        break;
    case REPORT_BY_QUEUE:
        queue_add(dp, request->queue, request);
        break;
    case REPORT_TO_TEAM:
        list_append(&dp->team.ended, &request->node);
        dp->team.due = true;
        return;
    case REPORT_BY_FLUSH:
    case REPORT_TO_NOBODY:
        release(dp, request);
        return;
    }
    dp->event_seq++;
}

void request_complete_with(struct dataplane *dp, struct request *request, const rh_error *why)
{
    request->status = why->status;
    if (why->status != RH_OK)
        request->message = strdup(why->message);
    request_complete(dp, request);
}

struct request *request_find(const struct dataplane *dp, const rh_request *handle)
{
    struct request *request = handle_table_find(&dp->requests, handle_id(handle));
    return request && request->report == REPORT_BY_HANDLE ? request : NULL;
}

struct request *request_find_to_cancel(const struct dataplane *dp, const rh_request *handle)
{
    struct request *request = handle_table_find(&dp->requests, handle_id(handle));
    return request && request->report < REPORT_BY_FLUSH ? request : NULL;
}

static COLD void diagnose(struct dataplane *dp, const struct request *request, rh_result *result)
{
    rh_error why;
    explain_failure(dp, request, &why);
    text_copy(result->message, sizeof result->message, why.message);
}

rh_status request_reap(struct dataplane *dp, struct request *request, rh_result *result)
{
    rh_status status = request->status;
    if (result) {
        result->status = status;
        result->immediate = request->immediate;
        result->peer = request->peer;
        result->tag = request->tag;
        result->length = request->length;
        result->user = request->user;
        result->message[0] = '\0';
        if (status != RH_OK)
            diagnose(dp, request, result);
    }
    release(dp, request);
    return status;
}

void request_abandon(struct dataplane *dp, struct request *request)
{
    request->report = REPORT_TO_NOBODY;
    if (request->state == REQUEST_DONE)
        release(dp, request);
}

rh_callback_fn *request_next_callback(struct dataplane *dp, rh_result *result)
{
    struct request *request = list_pop(&dp->callbacks_due, struct request, node);
    if (!request)
        return NULL;
    rh_callback_fn *callback = request->callback;
    request_reap(dp, request, result);
    return callback;
}

void request_free_all(struct dataplane *dp)
{
    for (size_t index = 0; index < dp->requests.count; index++) {
        struct request *request = handle_table_at(&dp->requests, index);
        if (!request)
            continue;
        layout_free(&request->memory, &dp->pool);
        release(dp, request);
    }
    handle_table_free(&dp->requests);
}
