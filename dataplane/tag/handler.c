#include "dataplane/tag/handler.h"

#include "dataplane/core/operation.h"
#include "dataplane/tag/receive.h"

#include <stdlib.h>
#include <string.h>

enum { PULLS_AHEAD = 16 };

void handler_resume(struct endpoint *endpoint)
{
    if (!list_empty(&endpoint->tag.handled))
        list_append_once(&endpoint->dp->tag.handling, &endpoint->tag.in_handling);
}

void handler_queue(struct unexpected *unexpected)
{
    unexpected->place = UNEXPECTED_HANDLED;
    list_append(&unexpected->endpoint->tag.handled, &unexpected->in_handled);
    handler_resume(unexpected->endpoint);
}

/* False if it had to stop at a message whose rest is being pulled. */
static bool hand_back_from(struct endpoint *endpoint, uint64_t tag)
{
    list_for_each (unexpected, &endpoint->tag.handled, struct unexpected, in_handled) {
        if (unexpected->envelope.tag != tag)
            continue;
        if (unexpected->being_pulled)
            return false;
        unexpected_unlink(unexpected);
        unexpected_match(unexpected);
    }
    return true;
}

/* Gives a removed handler's messages to receives. Its entry stays until the last has gone, so that newer
 * messages line up behind them. */
static void hand_back(struct dataplane *dp, uint64_t tag)
{
    bool all = true;
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        all &= hand_back_from(endpoint, tag);
    if (all)
        free(map_remove(&dp->tag.handlers, map_key(tag, 0)));
    dp->event_seq++;
}

rh_status handler_set(struct dataplane *dp, uint64_t tag, rh_handler_fn *function, void *user)
{
    struct handler *handler = handler_find(dp, tag);
    if (!function) {
        if (handler) {
            handler->function = NULL;
            hand_back(dp, tag);
        }
        return RH_OK;
    }
    if (!handler) {
        handler = malloc(sizeof *handler);
        if (!handler || !map_put(&dp->tag.handlers, map_key(tag, 0), handler)) {
            free(handler);
            return RH_NO_MEMORY;
        }
    }
    *handler = (struct handler){function, user, tag};
    const struct pattern pattern = {RH_ANY_PEER, tag, RH_EXACT_TAG, false};
    for (struct unmatched *waiting; (waiting = matcher_find_unmatched(&dp->tag.matcher, &pattern));) {
        struct unexpected *unexpected = CONTAINER_OF(waiting, struct unexpected, unmatched);
        unexpected_unlink(unexpected);
        handler_queue(unexpected);
    }
    list_for_each (endpoint, &dp->tag.starved, struct endpoint, tag.in_starved)
        credit_await_for_handlers(endpoint);
    return RH_OK;
}

static bool is_whole(const struct unexpected *unexpected)
{
    return unexpected->envelope.available == unexpected->envelope.length;
}

/* A small message gets an RTS only for want of credit. Its handler still expects it whole. */
static bool needs_pull(const struct unexpected *unexpected)
{
    return unexpected->small && !is_whole(unexpected);
}

static void start_pull(struct unexpected *unexpected)
{
    struct endpoint *endpoint = unexpected->endpoint;
    struct dataplane *dp = endpoint->dp;
    struct envelope *envelope = &unexpected->envelope;
    unexpected->pulled = pool_take(&dp->pool, envelope->length);
    struct request *pull = unexpected->pulled ? request_open_silent(dp, REQUEST_PULL, endpoint->peer) : NULL;
    if (!pull) {
        endpoint_fail_no_memory(endpoint);
        return;
    }
    unexpected->data = memcpy(unexpected->pulled, unexpected->data, envelope->available);
    unexpected->being_pulled = true;
    endpoint->tag.pulling++;
    pull->unexpected = unexpected;
    pull->state = REQUEST_MOVING;
    pull->memory = layout_buffer(unexpected->pulled, envelope->length);
    pull->remaining = envelope->length - envelope->available;
    operation_enter(endpoint, pull, false);
    unexpected_send_cts(unexpected, envelope->length, pull->slot.id);
}

/* No credit covers what is pulled, so beyond the first message that stays within one share. */
static void pull_ahead(struct endpoint *endpoint)
{
    size_t seen = 0;
    size_t bytes = 0;
    list_for_each (unexpected, &endpoint->tag.handled, struct unexpected, in_handled) {
        bytes += unexpected->small ? unexpected->envelope.length : 0;
        if ((seen && bytes > CREDIT_SHARE) || seen++ == PULLS_AHEAD || endpoint_is_over(endpoint))
            return;
        if (needs_pull(unexpected) && !unexpected->being_pulled)
            start_pull(unexpected);
    }
}

void handler_end_pull(struct request *request)
{
    struct unexpected *unexpected = request->unexpected;
    struct endpoint *endpoint = request->endpoint;
    endpoint->tag.pulling--;
    unexpected->being_pulled = false;
    unexpected->envelope.available = (uint32_t)unexpected->envelope.length;
    if (request->status != RH_OK || endpoint->dp->leaving)
        unexpected_free(unexpected);
    handler_resume(endpoint);
    endpoint->dp->event_seq++;
}

static bool prepare_call(struct unexpected *unexpected, const struct handler *handler,
                         struct handler_call *call)
{
    struct endpoint *endpoint = unexpected->endpoint;
    const struct envelope *envelope = &unexpected->envelope;
    call->handler = *handler;
    call->message = (rh_message){
        endpoint->peer,      envelope->tag, envelope->immediate, envelope->length, unexpected->data,
        envelope->available, NULL};
    call->whole = is_whole(unexpected) ? unexpected : NULL;
    if (call->whole) {
        unexpected_unlink(unexpected);
        unexpected_send_cts(unexpected, 0, 0);
        return true;
    }
    call->message.available = MIN(envelope->available, RH_HEADER_MAX);
    call->message.data = memcpy(call->start, unexpected->data, call->message.available);
    call->message.claim = receive_claim(unexpected);
    if (!call->message.claim) {
        unexpected_free(unexpected);
        endpoint_fail_no_memory(endpoint);
    }
    return call->message.claim;
}

bool handler_next(struct dataplane *dp, struct handler_call *call)
{
    for (struct endpoint *endpoint;
         (endpoint = list_pop(&dp->tag.handling, struct endpoint, tag.in_handling));) {
        struct unexpected *unexpected = list_first(&endpoint->tag.handled, struct unexpected, in_handled);
        if (!unexpected)
            continue;
        if (needs_pull(unexpected)) {
            pull_ahead(endpoint);
            continue;
        }
        const struct handler *handler = handler_find(dp, unexpected->envelope.tag);
        bool removed = !handler->function;
        if (removed)
            hand_back(dp, unexpected->envelope.tag);
        bool ready = !removed && prepare_call(unexpected, handler, call);
        handler_resume(endpoint);
        if (ready)
            return true;
    }
    return false;
}

void handler_done(struct dataplane *dp, struct handler_call *call)
{
    if (call->whole)
        unexpected_free(call->whole);
    dp->event_seq++;
}
