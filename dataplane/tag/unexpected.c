#include "dataplane/tag/unexpected.h"

#include "dataplane/core/guard.h"
#include "dataplane/core/handle.h"
#include "dataplane/rail/tx.h"
#include "dataplane/tag/handler.h"
#include "dataplane/tag/receive.h"

static struct envelope envelope_of(const struct frame *frame)
{
    bool announced = frame->kind == FRAME_ANNOUNCE;
    return (struct envelope){frame->tag, announced ? frame->total : frame->length, announced ? frame->id : 0,
                             frame->word, frame->length};
}

static bool is_dropped(const struct endpoint *endpoint, const struct frame *frame)
{
    return frame->kind == FRAME_MESSAGE && frame->flags & FRAME_AFTER_PUT && endpoint->rma.last_put_refused;
}

static struct arrival *make(struct endpoint *endpoint, const struct frame *frame, const uint8_t *in_place)
{
    struct dataplane *dp = endpoint->dp;
    uint32_t capacity = in_place ? 0 : frame->length;
    struct arrival *arrival = pool_take(&dp->pool, sizeof *arrival + capacity);
    if (!arrival)
        return NULL;
    endpoint->tag.arrivals++;
    arrival->endpoint = endpoint;
    arrival->envelope = envelope_of(frame);
    arrival->place = ARRIVAL_LOOSE;
    arrival->small = frame->flags & FRAME_SMALL && arrival->envelope.length <= FRAME_EAGER_MAX;
    arrival->being_pulled = false;
    arrival->cost = 0;
    arrival->capacity = capacity;
    list_init(&arrival->in_announced);
    arrival->data = in_place ? in_place : arrival->bytes;
    arrival->inbox = in_place ? dp->rails.inbox : NULL;
    arrival->pulled = NULL;
    if (in_place)
        dp->rails.inbox->users++;
    return arrival;
}

static bool is_sound(struct endpoint *endpoint, const struct frame *frame)
{
    if (frame->kind != FRAME_ANNOUNCE)
        return true;
    uint64_t longest = frame->flags & FRAME_OVERDRAFT ? MIN(frame->total, CREDIT_SHORT_HEAD) : frame->total;
    if (frame->id == 0 || frame->length > longest)
        return endpoint_reject(endpoint, "a malformed announcement");
    if (endpoint->tag.announcements >= CREDIT_SENDS_AHEAD + ACCESSES_AHEAD)
        return endpoint_reject(endpoint, "too many announcements");
    return true;
}

SHORT_CUT bool arrival_short_cut(struct endpoint *endpoint, const struct frame *frame, const uint8_t *payload)
{
    size_t cost = credit_cost(frame->length);
    if (endpoint->tag.interrupted || !credit_covers(&endpoint->tag.credit, cost) ||
        handler_find(endpoint->dp, frame->tag) || !receive_at_once(endpoint, frame, payload))
        return false;
    credit_hold(endpoint, cost);
    credit_deliver(endpoint, cost);
    endpoint->counters.messages_received++;
    return true;
}

bool arrival_begin(struct endpoint *endpoint, struct landing *landing, const uint8_t *whole)
{
    struct dataplane *dp = endpoint->dp;
    const struct frame *frame = &landing->frame;
    landing->request = NULL;
    landing->arrival = NULL;
    landing->position = 0;
    if (!is_sound(endpoint, frame))
        return false;
    if (is_dropped(endpoint, frame))
        return true;

    bool handled = handler_find(dp, frame->tag);
    landing->request = endpoint->tag.interrupted;
    endpoint->tag.interrupted = NULL;
    if (!landing->request && !handled)
        landing->request = receive_match(endpoint, frame->tag);
    if (landing->request) {
        landing->memory = &landing->request->memory;
        guard_buffer(dp, landing->memory, envelope_of(frame).length, RH_WRITE);
        landing->room = MIN(frame->length, landing->memory->total);
        return true;
    }

    bool stays = handled && dp->dispatch_follows && !endpoint->tag.pulling;
    landing->arrival = make(endpoint, frame, stays ? whole : NULL);
    if (!landing->arrival) {
        endpoint_doom_no_memory(endpoint);
        return false;
    }
    landing->own = layout_buffer(landing->arrival->bytes, landing->arrival->capacity);
    landing->memory = &landing->own;
    landing->room = landing->arrival->capacity;
    return true;
}

void arrival_abandon(struct endpoint *endpoint, struct landing *landing)
{
    endpoint->tag.interrupted = landing->request;
    if (landing->arrival)
        arrival_free(landing->arrival);
}

void arrival_finish(struct endpoint *endpoint, struct landing *landing)
{
    const struct frame *frame = &landing->frame;
    struct arrival *arrival = landing->arrival;
    size_t cost = credit_cost_of(frame);
    if (UNLIKELY(!credit_hold(endpoint, cost))) {
        arrival_abandon(endpoint, landing);
        return;
    }
    endpoint->counters.messages_received += arrival || landing->request;
    if (!arrival) {
        credit_deliver(endpoint, cost);
        struct envelope envelope = envelope_of(frame);
        if (landing->request)
            receive_accept(landing->request, &envelope);
        return;
    }
    arrival->cost = (uint32_t)cost;
    if (arrival->envelope.id) {
        list_append(&endpoint->tag.announced, &arrival->in_announced);
        endpoint->tag.announcements++;
    }
    arrival_route(arrival);
}

static void refuse(struct arrival *arrival, enum refusal refusal)
{
    if (arrival->envelope.id)
        output_urgent(arrival->endpoint,
                      &(struct frame){.kind = FRAME_REPLY, .word = refusal, .id = arrival->envelope.id});
    arrival_free(arrival);
}

void arrival_route(struct arrival *arrival)
{
    struct dataplane *dp = arrival->endpoint->dp;
    dp->news++;
    if (dp->leaving)
        refuse(arrival, REFUSAL_LEAVING);
    else if (handler_find(dp, arrival->envelope.tag))
        handler_queue(arrival);
    else
        arrival_match(arrival);
}

void arrival_match(struct arrival *arrival)
{
    struct endpoint *endpoint = arrival->endpoint;
    struct dataplane *dp = endpoint->dp;
    uint64_t tag = arrival->envelope.tag;
    struct request *request = receive_match(endpoint, tag);
    if (request) {
        receive_fill(request, arrival);
        return;
    }
    arrival->unmatched.peer = endpoint->peer;
    arrival->unmatched.tag = tag;
    if (!matcher_hold(&dp->tag.matcher, &arrival->unmatched)) {
        arrival_free(arrival);
        endpoint_doom_no_memory(endpoint);
        return;
    }
    arrival->place = ARRIVAL_UNMATCHED;
    endpoint->tag.unmatched++;
}

void arrival_loosen(struct arrival *arrival)
{
    struct endpoint *endpoint = arrival->endpoint;
    if (arrival->place == ARRIVAL_UNMATCHED) {
        matcher_unhold(&endpoint->dp->tag.matcher, &arrival->unmatched);
        endpoint->tag.unmatched--;
    } else if (arrival->place == ARRIVAL_HANDLED) {
        list_remove(&arrival->in_handled);
        if (UNLIKELY(!list_empty(&endpoint->tag.in_dry)))
            credit_hunger_for_handlers(endpoint);
    }
    arrival->place = ARRIVAL_LOOSE;
}

static void forget_announcement(struct arrival *arrival)
{
    arrival->endpoint->tag.announcements -= !list_empty(&arrival->in_announced);
    list_remove(&arrival->in_announced);
    arrival->envelope.id = 0;
}

void arrival_free(struct arrival *arrival)
{
    struct dataplane *dp = arrival->endpoint->dp;
    arrival_loosen(arrival);
    forget_announcement(arrival);
    credit_deliver(arrival->endpoint, arrival->cost);
    arrival->endpoint->tag.arrivals--;
    inbox_release(dp, arrival->inbox);
    if (arrival->pulled)
        pool_give(&dp->pool, arrival->pulled, arrival->envelope.length);
    pool_give(&dp->pool, arrival, sizeof *arrival + arrival->capacity);
}

void arrival_clear(struct arrival *arrival, uint64_t wanted, uint64_t reply)
{
    if (arrival->envelope.id)
        receive_clear(arrival->endpoint, arrival->envelope.id, wanted, reply);
    forget_announcement(arrival);
}

bool arrival_is_orphan(const struct arrival *arrival)
{
    return arrival->envelope.available < arrival->envelope.length && endpoint_is_over(arrival->endpoint);
}

static bool is_untaken(const struct arrival *arrival)
{
    return arrival->place == ARRIVAL_UNMATCHED || arrival->place == ARRIVAL_HANDLED;
}

/* If it is not found, it was matched first, and the clear-to-send is on its way. */
bool arrival_take_withdrawal(struct endpoint *endpoint, const struct frame *frame)
{
    list_for_each (arrival, &endpoint->tag.announced, struct arrival, in_announced)
        if (arrival->envelope.id == frame->id && is_untaken(arrival))
            refuse(arrival, REFUSAL_WITHDRAWN);
    handler_resume(endpoint);
    return true;
}

void arrival_drop_partial(struct endpoint *endpoint)
{
    list_for_each (arrival, &endpoint->tag.announced, struct arrival, in_announced)
        if (arrival_is_orphan(arrival) && is_untaken(arrival))
            arrival_free(arrival);
    handler_resume(endpoint);
}

void arrival_drop_all(struct dataplane *dp)
{
    list_for_each (unmatched, &dp->tag.matcher.unmatched, struct unmatched, by_age)
        refuse(CONTAINER_OF(unmatched, struct arrival, unmatched), REFUSAL_LEAVING);
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        list_for_each (arrival, &endpoint->tag.handled, struct arrival, in_handled)
            if (!arrival->being_pulled)
                refuse(arrival, REFUSAL_LEAVING);
    for (struct arrival *claimed; (claimed = handle_close_any(dp, HANDLE_CLAIM));)
        refuse(claimed, REFUSAL_LEAVING);
}
