#include "dataplane/rail/tx.h"

#include "dataplane/core/endpoint.h"
#include "dataplane/rail/stripe.h"

enum {
    FIRST_BLOCK = 2048 - sizeof(struct tx_buffer),
    FULL_BLOCK = (64 << 10) - sizeof(struct tx_buffer),
    FULL_BURST = 128 << 10,
};

static void append(struct endpoint *endpoint, struct rail *rail, struct tx_buffer *buffer)
{
    if (rail)
        rail_append(rail, buffer);
    else
        list_append(&endpoint->rails.parked, &buffer->node);
}

/* A peer that gets the odd message holds a small block; one that has filled a block gets a large one. */
static NOINLINE struct tx_buffer *add_block(struct endpoint *endpoint, struct rail *rail,
                                            const struct tx_buffer *last, size_t size)
{
    bool busy = last && !last->payload && !last->owner;
    struct tx_buffer *block = tx_buffer_new(endpoint, MAX(size, busy ? FULL_BLOCK : FIRST_BLOCK));
    if (block)
        append(endpoint, rail, block);
    return block;
}

/* A block's frames are counted without a gap, so none is added after frames that were written in place. */
static struct tx_buffer *block_with_room(struct endpoint *endpoint, struct rail *rail, size_t size)
{
    struct tx_buffer *last = list_last(rail ? &rail->kept : &endpoint->rails.parked, struct tx_buffer, node);
    if (UNLIKELY(!last || last->capacity - last->used < size || (rail && last->end != rail->given)))
        return add_block(endpoint, rail, last, size);
    if (rail && !rail->cursor)
        rail->cursor = last;
    return last;
}

uint8_t *tx_space(struct endpoint *endpoint, struct rail *rail, size_t size, bool counted)
{
    if (rail && rail->in_place &&
        (size <= (size_t)(rail->reserved.end - rail->reserved.at) || rail_reserve(rail, size))) {
        rail->given += counted;
        rail->reserved.at += size;
        return rail->reserved.at - size;
    }
    struct tx_buffer *block = block_with_room(endpoint, rail, size);
    if (!block)
        return NULL;
    block->used += size;
    block->frames += counted;
    if (rail)
        block->end = rail->given += counted;
    return block->bytes + block->used - size;
}

uint8_t *tx_copy(struct endpoint *endpoint, struct frame *frame)
{
    struct rail *primary = endpoint->rails.primary;
    uint8_t *to =
        tx_space(endpoint, primary, frame_header_size(frame->kind) + frame->iov_size + frame->length, true);
    if (!to)
        return NULL;
    frame->sequence = endpoint->rails.next_sent++;
    if (primary)
        primary->ordered_until = primary->given;
    return frame_encode(frame, to);
}

struct tx_buffer *tx_zcopy(struct endpoint *endpoint, struct frame *frame, size_t own, struct request *owner,
                           uint64_t position, uint8_t **to)
{
    struct tx_buffer *buffer = tx_buffer_new(endpoint, frame_header_size(frame->kind) + own);
    if (!buffer)
        return NULL;
    frame->sequence = endpoint->rails.next_sent++;
    *to = frame_encode(frame, buffer->bytes);
    buffer->used = buffer->capacity;
    buffer->frames = 1;
    tx_buffer_set_payload(buffer, owner, position, frame->iov_size + frame->length - own);
    append(endpoint, endpoint->rails.primary, buffer);
    return buffer;
}

void tx_control(struct endpoint *endpoint, struct frame *frame)
{
    if (endpoint->state != ENDPOINT_OPEN)
        return;
    if (tx_copy(endpoint, frame))
        tx_cork(endpoint);
    else
        endpoint_fail_no_memory(endpoint);
}

NOINLINE void tx_urgent(struct endpoint *endpoint, struct frame *frame)
{
    tx_control(endpoint, frame);
    tx_schedule(endpoint);
}

bool tx_is_idle(const struct endpoint *endpoint)
{
    return endpoint->rails.burst.round != endpoint->dp->rails.round;
}

static size_t full_burst(const struct endpoint *endpoint)
{
    size_t own = endpoint->rails.primary ? endpoint->rails.primary->link->kind->full_burst : 0;
    return own ? own : FULL_BURST;
}

bool tx_offer(struct endpoint *endpoint, size_t bytes)
{
    bool alone = tx_is_idle(endpoint);
    endpoint->rails.burst.round = endpoint->dp->rails.round;
    endpoint->rails.burst.bytes += bytes;
    if (alone || endpoint->rails.burst.bytes >= full_burst(endpoint))
        tx_write(endpoint);
    else
        tx_cork(endpoint);
    return alone;
}

void tx_cork(struct endpoint *endpoint)
{
    list_append_once(&endpoint->dp->rails.corked, &endpoint->rails.in_corked);
}

void tx_schedule(struct endpoint *endpoint)
{
    endpoint->rails.tx_due = true;
    endpoint_schedule(endpoint);
}

NOINLINE FLATTEN void tx_write(struct endpoint *endpoint)
{
    list_remove(&endpoint->rails.in_corked);
    endpoint->rails.burst.bytes = 0;
    endpoint->rails.tx_due = false;
    if (!endpoint->rails.primary && !endpoint->rails.wanted)
        endpoint_schedule(endpoint);
    if (stripe_has_work(endpoint))
        stripe(endpoint);
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        rail_write(rail);
        rail_rest(rail);
    }
}

static bool is_quicker(const struct rail *rail, const struct rail *than)
{
    if (rail_priority(rail) != rail_priority(than))
        return rail_priority(rail) > rail_priority(than);
    return 3 * rail->health.round_trip + 20 * MICROSECOND < 2 * than->health.round_trip;
}

static struct rail *quickest(const struct endpoint *endpoint, struct rail *best)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        if (rail->state == RAIL_WORKING && (!best || is_quicker(rail, best)))
            best = rail;
    return best;
}

void tx_choose_primary(struct endpoint *endpoint)
{
    if (endpoint->rails.primary)
        return;
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        if (rail_holds_order(rail)) {
            rail_ask_for_ack(rail);
            return;
        }
    }
    endpoint->rails.primary = quickest(endpoint, NULL);
    if (!endpoint->rails.primary)
        return;
    for (struct tx_buffer *buffer; (buffer = list_pop(&endpoint->rails.parked, struct tx_buffer, node));)
        rail_append(endpoint->rails.primary, buffer);
    endpoint->rails.tx_due = true;
}

void tx_review_primary(struct endpoint *endpoint)
{
    struct rail *primary = endpoint->rails.primary;
    if (primary && quickest(endpoint, primary) != primary) {
        endpoint->rails.primary = NULL;
        endpoint_schedule(endpoint);
    }
}
