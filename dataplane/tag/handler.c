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

void handler_queue(struct arrival *arrival)
{
    arrival->place = ARRIVAL_HANDLED;
    list_append(&arrival->endpoint->tag.handled, &arrival->in_handled);
    handler_resume(arrival->endpoint);
}

/* False if it had to stop at a message whose rest is being pulled. */
static bool hand_back_from(struct endpoint *endpoint, uint64_t tag)
{
    list_for_each (arrival, &endpoint->tag.handled, struct arrival, in_handled) {
        if (arrival->envelope.tag != tag)
            continue;
        if (arrival->being_pulled)
            return false;
        arrival_loosen(arrival);
        arrival_match(arrival);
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
    dp->news++;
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
    const struct pattern pattern = {RH_ANY_PEER, tag, RH_EXACT_TAG};
    for (struct unmatched *waiting; (waiting = matcher_find_unmatched(&dp->tag.matcher, &pattern));) {
        struct arrival *arrival = CONTAINER_OF(waiting, struct arrival, unmatched);
        arrival_loosen(arrival);
        handler_queue(arrival);
    }
    list_for_each (endpoint, &dp->tag.dry, struct endpoint, tag.in_dry)
        credit_hunger_for_handlers(endpoint);
    return RH_OK;
}

static bool is_whole(const struct arrival *arrival)
{
    return arrival->envelope.available == arrival->envelope.length;
}

/* A small message is announced only for want of credit. Its handler still expects it whole. */
static bool needs_pull(const struct arrival *arrival)
{
    return arrival->small && !is_whole(arrival);
}

static void start_pull(struct arrival *arrival)
{
    struct endpoint *endpoint = arrival->endpoint;
    struct dataplane *dp = endpoint->dp;
    struct envelope *envelope = &arrival->envelope;
    arrival->pulled = pool_take(&dp->pool, envelope->length);
    struct request *pull = arrival->pulled ? request_open_silent(dp, REQUEST_PULL, endpoint->peer) : NULL;
    if (!pull) {
        endpoint_doom_no_memory(endpoint);
        return;
    }
    arrival->data = memcpy(arrival->pulled, arrival->data, envelope->available);
    arrival->being_pulled = true;
    endpoint->tag.pulling++;
    pull->arrival = arrival;
    pull->state = REQUEST_MOVING;
    pull->memory = layout_buffer(arrival->pulled, envelope->length);
    pull->remaining = envelope->length - envelope->available;
    operation_enter(endpoint, pull, false);
    arrival_clear(arrival, envelope->length, pull->slot.id);
}

/* No credit covers what is pulled, so beyond the first message that stays within one share. */
static void pull_ahead(struct endpoint *endpoint)
{
    size_t seen = 0;
    size_t bytes = 0;
    list_for_each (arrival, &endpoint->tag.handled, struct arrival, in_handled) {
        bytes += arrival->small ? arrival->envelope.length : 0;
        if ((seen && bytes > CREDIT_SHARE) || seen++ == PULLS_AHEAD || endpoint_is_over(endpoint))
            return;
        if (needs_pull(arrival) && !arrival->being_pulled)
            start_pull(arrival);
    }
}

void handler_end_pull(struct request *request)
{
    struct arrival *arrival = request->arrival;
    struct endpoint *endpoint = request->endpoint;
    endpoint->tag.pulling--;
    arrival->being_pulled = false;
    arrival->envelope.available = (uint32_t)arrival->envelope.length;
    if (request->status != RH_OK || endpoint->dp->leaving)
        arrival_free(arrival);
    handler_resume(endpoint);
    endpoint->dp->news++;
}

static bool prepare_call(struct arrival *arrival, const struct handler *handler, struct handler_call *call)
{
    struct endpoint *endpoint = arrival->endpoint;
    const struct envelope *envelope = &arrival->envelope;
    call->handler = *handler;
    call->message =
        (rh_message){endpoint->peer,      envelope->tag, envelope->immediate, envelope->length, arrival->data,
                     envelope->available, NULL};
    call->whole = is_whole(arrival) ? arrival : NULL;
    if (call->whole) {
        arrival_loosen(arrival);
        arrival_clear(arrival, 0, 0);
        return true;
    }
    call->message.available = MIN(envelope->available, RH_HEADER_MAX);
    call->message.data = memcpy(call->start, arrival->data, call->message.available);
    call->message.claim = receive_claim(arrival);
    if (!call->message.claim) {
        arrival_free(arrival);
        endpoint_doom_no_memory(endpoint);
    }
    return call->message.claim;
}

bool handler_next(struct dataplane *dp, struct handler_call *call)
{
    for (struct endpoint *endpoint;
         (endpoint = list_pop(&dp->tag.handling, struct endpoint, tag.in_handling));) {
        struct arrival *arrival = list_first(&endpoint->tag.handled, struct arrival, in_handled);
        if (!arrival)
            continue;
        if (needs_pull(arrival)) {
            pull_ahead(endpoint);
            continue;
        }
        const struct handler *handler = handler_find(dp, arrival->envelope.tag);
        bool removed = !handler->function;
        if (removed)
            hand_back(dp, arrival->envelope.tag);
        bool ready = !removed && prepare_call(arrival, handler, call);
        handler_resume(endpoint);
        if (ready)
            return true;
    }
    return false;
}

void handler_done(struct dataplane *dp, struct handler_call *call)
{
    if (call->whole)
        arrival_free(call->whole);
    dp->news++;
}
