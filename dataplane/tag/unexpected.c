#include "dataplane/tag/unexpected.h"

#include "dataplane/core/guard.h"
#include "dataplane/core/handle.h"
#include "dataplane/rail/tx.h"
#include "dataplane/tag/handler.h"
#include "dataplane/tag/receive.h"

static struct envelope envelope_of(const struct frame *frame)
{
    bool rendezvous = frame->kind == FRAME_RTS;
    return (struct envelope){frame->tag, rendezvous ? frame->total : frame->length,
                             rendezvous ? frame->id : 0, frame->word, frame->length};
}

static bool is_dropped(const struct endpoint *endpoint, const struct frame *frame)
{
    return frame->kind == FRAME_MESSAGE && frame->flags & FRAME_AFTER_PUT && endpoint->rma.last_put_refused;
}

static struct unexpected *make(struct endpoint *endpoint, const struct frame *frame, const uint8_t *in_place)
{
    struct dataplane *dp = endpoint->dp;
    uint32_t capacity = in_place ? 0 : frame->length;
    struct unexpected *unexpected = pool_take(&dp->pool, sizeof *unexpected + capacity);
    if (!unexpected)
        return NULL;
    endpoint->tag.unexpected_count++;
    unexpected->endpoint = endpoint;
    unexpected->envelope = envelope_of(frame);
    unexpected->place = UNEXPECTED_UNLINKED;
    unexpected->small = frame->flags & FRAME_SMALL && unexpected->envelope.length <= FRAME_EAGER_MAX;
    unexpected->being_pulled = false;
    unexpected->of_team = frame->flags & FRAME_OF_TEAM;
    unexpected->cost = 0;
    unexpected->capacity = capacity;
    list_init(&unexpected->in_rendezvous);
    unexpected->data = in_place ? in_place : unexpected->bytes;
    unexpected->rx_buffer = in_place ? dp->rails.rx_buffer : NULL;
    unexpected->pulled = NULL;
    if (in_place)
        dp->rails.rx_buffer->users++;
    return unexpected;
}

static bool is_handled(const struct dataplane *dp, uint64_t tag, bool of_team)
{
    return handler_find(dp, tag) && !of_team;
}

static bool is_sound(struct endpoint *endpoint, const struct frame *frame)
{
    if (frame->kind != FRAME_RTS)
        return true;
    uint64_t longest = frame->flags & FRAME_OVERDRAFT ? MIN(frame->total, CREDIT_SHORT_HEAD) : frame->total;
    if (frame->id == 0 || frame->length > longest)
        return endpoint_reject(endpoint, "a malformed RTS");
    if (endpoint->tag.rts_count >= CREDIT_SENDS_AHEAD + CREDIT_TEAM_SENDS_AHEAD + ACCESSES_AHEAD)
        return endpoint_reject(endpoint, "too many RTS frames");
    return true;
}

FLATTEN bool tag_rx_fast_path(struct endpoint *endpoint, const struct frame *frame, const uint8_t *payload)
{
    size_t cost = credit_cost(frame->length);
    if (endpoint->tag.interrupted || !credit_covers(&endpoint->tag.credit, cost) ||
        is_handled(endpoint->dp, frame->tag, frame->flags & FRAME_OF_TEAM) ||
        !receive_at_once(endpoint, frame, payload))
        return false;
    credit_hold(endpoint, cost);
    credit_deliver(endpoint, cost);
    endpoint->counters.messages_received++;
    return true;
}

bool tag_rx_begin(struct endpoint *endpoint, struct rx_frame *rx_frame, const uint8_t *whole)
{
    struct dataplane *dp = endpoint->dp;
    const struct frame *frame = &rx_frame->frame;
    rx_frame->request = NULL;
    rx_frame->unexpected = NULL;
    rx_frame->position = 0;
    if (!is_sound(endpoint, frame))
        return false;
    if (is_dropped(endpoint, frame))
        return true;

    bool of_team = frame->flags & FRAME_OF_TEAM;
    bool handled = is_handled(dp, frame->tag, of_team);
    rx_frame->request = endpoint->tag.interrupted;
    endpoint->tag.interrupted = NULL;
    if (!rx_frame->request && !handled)
        rx_frame->request = receive_match(endpoint, frame->tag, of_team);
    if (rx_frame->request) {
        rx_frame->memory = &rx_frame->request->memory;
        guard_buffer(dp, rx_frame->memory, envelope_of(frame).length, RH_WRITE);
        rx_frame->room = MIN(frame->length, rx_frame->memory->total);
        return true;
    }

    bool stays = handled && dp->dispatch_follows && !endpoint->tag.pulling;
    rx_frame->unexpected = make(endpoint, frame, stays ? whole : NULL);
    if (!rx_frame->unexpected) {
        endpoint_fail_no_memory(endpoint);
        return false;
    }
    rx_frame->own = layout_buffer(rx_frame->unexpected->bytes, rx_frame->unexpected->capacity);
    rx_frame->memory = &rx_frame->own;
    rx_frame->room = rx_frame->unexpected->capacity;
    return true;
}

void tag_rx_abandon(struct endpoint *endpoint, struct rx_frame *rx_frame)
{
    endpoint->tag.interrupted = rx_frame->request;
    if (rx_frame->unexpected)
        unexpected_free(rx_frame->unexpected);
}

void tag_rx_finish(struct endpoint *endpoint, struct rx_frame *rx_frame)
{
    const struct frame *frame = &rx_frame->frame;
    struct unexpected *unexpected = rx_frame->unexpected;
    size_t cost = credit_cost_of(frame);
    if (UNLIKELY(!credit_hold(endpoint, cost))) {
        tag_rx_abandon(endpoint, rx_frame);
        return;
    }
    endpoint->counters.messages_received += unexpected || rx_frame->request;
    if (!unexpected) {
        credit_deliver(endpoint, cost);
        struct envelope envelope = envelope_of(frame);
        if (rx_frame->request)
            receive_accept(rx_frame->request, &envelope);
        return;
    }
    unexpected->cost = (uint32_t)cost;
    if (unexpected->envelope.id) {
        list_append(&endpoint->tag.rendezvous, &unexpected->in_rendezvous);
        endpoint->tag.rts_count++;
    }
    unexpected_route(unexpected);
}

void unexpected_refuse(struct unexpected *unexpected, enum refusal refusal)
{
    if (unexpected->envelope.id)
        tx_urgent(unexpected->endpoint,
                  &(struct frame){.kind = FRAME_REPLY, .word = refusal, .id = unexpected->envelope.id});
    unexpected_free(unexpected);
}

void unexpected_route(struct unexpected *unexpected)
{
    struct dataplane *dp = unexpected->endpoint->dp;
    dp->event_seq++;
    if (dp->leaving)
        unexpected_refuse(unexpected, REFUSAL_LEAVING);
    else if (unexpected->of_team &&
             dp->callbacks.refuses_team_message(dp->callbacks.user, unexpected->endpoint->peer,
                                                unexpected->envelope.tag))
        unexpected_refuse(unexpected, REFUSAL_WITHDRAWN);
    else if (is_handled(dp, unexpected->envelope.tag, unexpected->of_team))
        handler_queue(unexpected);
    else
        unexpected_match(unexpected);
}

void unexpected_match(struct unexpected *unexpected)
{
    struct endpoint *endpoint = unexpected->endpoint;
    struct dataplane *dp = endpoint->dp;
    uint64_t tag = unexpected->envelope.tag;
    struct request *request = receive_match(endpoint, tag, unexpected->of_team);
    if (request) {
        receive_fill(request, unexpected);
        return;
    }
    unexpected->unmatched.peer = endpoint->peer;
    unexpected->unmatched.tag = tag;
    if (!matcher_hold(tag_matcher(&dp->tag, unexpected->of_team), &unexpected->unmatched)) {
        unexpected_free(unexpected);
        endpoint_fail_no_memory(endpoint);
        return;
    }
    unexpected->place = UNEXPECTED_UNMATCHED;
    endpoint->tag.unmatched += !unexpected->of_team;
}

void unexpected_unlink(struct unexpected *unexpected)
{
    struct endpoint *endpoint = unexpected->endpoint;
    if (unexpected->place == UNEXPECTED_UNMATCHED) {
        matcher_unhold(tag_matcher(&endpoint->dp->tag, unexpected->of_team), &unexpected->unmatched);
        endpoint->tag.unmatched -= !unexpected->of_team;
    } else if (unexpected->place == UNEXPECTED_HANDLED) {
        list_remove(&unexpected->in_handled);
        if (UNLIKELY(!list_empty(&endpoint->tag.in_starved)))
            credit_await_for_handlers(endpoint);
    }
    unexpected->place = UNEXPECTED_UNLINKED;
}

static void forget_rts(struct unexpected *unexpected)
{
    unexpected->endpoint->tag.rts_count -= !list_empty(&unexpected->in_rendezvous);
    list_remove(&unexpected->in_rendezvous);
    unexpected->envelope.id = 0;
}

void unexpected_free(struct unexpected *unexpected)
{
    struct dataplane *dp = unexpected->endpoint->dp;
    unexpected_unlink(unexpected);
    forget_rts(unexpected);
    credit_deliver(unexpected->endpoint, unexpected->cost);
    unexpected->endpoint->tag.unexpected_count--;
    rx_buffer_release(dp, unexpected->rx_buffer);
    if (unexpected->pulled)
        pool_give(&dp->pool, unexpected->pulled, unexpected->envelope.length);
    pool_give(&dp->pool, unexpected, sizeof *unexpected + unexpected->capacity);
}

void unexpected_send_cts(struct unexpected *unexpected, uint64_t wanted, uint64_t reply)
{
    if (unexpected->envelope.id)
        receive_send_cts(unexpected->endpoint, unexpected->envelope.id, wanted, reply);
    forget_rts(unexpected);
}

bool unexpected_is_orphan(const struct unexpected *unexpected)
{
    return unexpected->envelope.available < unexpected->envelope.length &&
           endpoint_is_over(unexpected->endpoint);
}

static bool is_untaken(const struct unexpected *unexpected)
{
    return unexpected->place == UNEXPECTED_UNMATCHED || unexpected->place == UNEXPECTED_HANDLED;
}

/* If it is not found, it was matched first, and the CTS is on its way. */
bool unexpected_take_cancel(struct endpoint *endpoint, const struct frame *frame)
{
    list_for_each (unexpected, &endpoint->tag.rendezvous, struct unexpected, in_rendezvous)
        if (unexpected->envelope.id == frame->id && is_untaken(unexpected))
            unexpected_refuse(unexpected, REFUSAL_WITHDRAWN);
    handler_resume(endpoint);
    return true;
}

void unexpected_drop_partial(struct endpoint *endpoint)
{
    list_for_each (unexpected, &endpoint->tag.rendezvous, struct unexpected, in_rendezvous)
        if (unexpected_is_orphan(unexpected) && is_untaken(unexpected))
            unexpected_free(unexpected);
    handler_resume(endpoint);
}

void unexpected_drop_all(struct dataplane *dp)
{
    for (int of_team = 0; of_team < 2; of_team++)
        list_for_each (unmatched, &tag_matcher(&dp->tag, of_team)->unmatched, struct unmatched, by_age)
            unexpected_refuse(CONTAINER_OF(unmatched, struct unexpected, unmatched), REFUSAL_LEAVING);
    list_for_each (endpoint, &dp->all, struct endpoint, in_all)
        list_for_each (unexpected, &endpoint->tag.handled, struct unexpected, in_handled)
            if (!unexpected->being_pulled)
                unexpected_refuse(unexpected, REFUSAL_LEAVING);
    for (struct unexpected *claimed; (claimed = handle_close_any(dp, HANDLE_CLAIM));)
        unexpected_refuse(claimed, REFUSAL_LEAVING);
}
