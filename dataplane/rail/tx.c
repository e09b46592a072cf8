#include "dataplane/rail/tx.h"

#include "dataplane/core/endpoint.h"
#include "dataplane/rail/stripe.h"

enum {
    FIRST_BLOCK = 2048 - sizeof(struct segment),
    FULL_BLOCK = (64 << 10) - sizeof(struct segment),
    FULL_BURST = 128 << 10,
    LONG_BURST = 8, /* frames */
};

static void append(struct endpoint *endpoint, struct rail *rail, struct segment *segment)
{
    if (rail)
        rail_append(rail, segment);
    else
        list_append(&endpoint->rails.parked, &segment->node);
}

/* A peer that gets the odd message holds a small block; one that has filled a block gets a large one. */
static APART struct segment *add_block(struct endpoint *endpoint, struct rail *rail,
                                       const struct segment *last, size_t size)
{
    bool busy = last && !last->payload && !last->lender;
    struct segment *block = segment_new(endpoint, MAX(size, busy ? FULL_BLOCK : FIRST_BLOCK));
    if (block)
        append(endpoint, rail, block);
    return block;
}

struct segment *output_block(struct endpoint *endpoint, struct rail *rail, size_t size)
{
    struct segment *last = list_last(rail ? &rail->kept : &endpoint->rails.parked, struct segment, node);
    if (UNLIKELY(!last || last->capacity - last->used < size))
        return add_block(endpoint, rail, last, size);
    if (rail && !rail->cursor)
        rail->cursor = last;
    return last;
}

uint8_t *output_copy(struct endpoint *endpoint, struct frame *frame)
{
    struct rail *lead = endpoint->rails.lead;
    size_t size = frame_header_size(frame->kind) + frame->shape + frame->length;
    struct segment *block = output_block(endpoint, lead, size);
    if (!block)
        return NULL;
    frame->sequence = endpoint->rails.next_sent++;
    uint8_t *rest = frame_encode(frame, block->bytes + block->used);
    block->used += size;
    block->frames++;
    if (lead)
        lead->ordered_until = ++lead->given;
    return rest;
}

struct segment *output_borrow(struct endpoint *endpoint, struct frame *frame, size_t own,
                              struct request *lender, uint64_t position, uint8_t **to)
{
    struct segment *segment = segment_new(endpoint, frame_header_size(frame->kind) + own);
    if (!segment)
        return NULL;
    frame->sequence = endpoint->rails.next_sent++;
    *to = frame_encode(frame, segment->bytes);
    segment->used = segment->capacity;
    segment->frames = 1;
    segment_borrow(segment, lender, position, frame->shape + frame->length - own);
    append(endpoint, endpoint->rails.lead, segment);
    return segment;
}

void output_control(struct endpoint *endpoint, struct frame *frame)
{
    if (endpoint->state != ENDPOINT_OPEN)
        return;
    if (output_copy(endpoint, frame))
        output_hold(endpoint);
    else
        endpoint_doom_no_memory(endpoint);
}

APART void output_urgent(struct endpoint *endpoint, struct frame *frame)
{
    output_control(endpoint, frame);
    output_hurry(endpoint);
}

/* Whoever sent a long burst last time will likely send one again, and then its first frame is better held
 * too: one write instead of two. A wrong guess costs the time until the caller's next wait. */
bool output_is_calm(const struct endpoint *endpoint)
{
    return endpoint->rails.burst.round != endpoint->dp->rails.round &&
           endpoint->rails.burst.frames < LONG_BURST;
}

static size_t full_burst(const struct endpoint *endpoint)
{
    size_t own = endpoint->rails.lead ? endpoint->rails.lead->link->kind->full_burst : 0;
    return own ? own : FULL_BURST;
}

bool output_offer(struct endpoint *endpoint, size_t bytes)
{
    bool alone = output_is_calm(endpoint);
    if (endpoint->rails.burst.round != endpoint->dp->rails.round) {
        endpoint->rails.burst.round = endpoint->dp->rails.round;
        endpoint->rails.burst.frames = 0;
    }
    endpoint->rails.burst.frames++;
    endpoint->rails.burst.bytes += bytes;
    if (alone || endpoint->rails.burst.bytes >= full_burst(endpoint))
        output_write(endpoint);
    else
        output_hold(endpoint);
    return alone;
}

void output_hold(struct endpoint *endpoint)
{
    list_append_once(&endpoint->dp->rails.held, &endpoint->rails.in_held);
}

void output_hurry(struct endpoint *endpoint)
{
    endpoint->rails.hurried = true;
    endpoint_stir(endpoint);
}

APART SHORT_CUT void output_write(struct endpoint *endpoint)
{
    list_remove(&endpoint->rails.in_held);
    endpoint->rails.burst.bytes = 0;
    endpoint->rails.hurried = false;
    if (!endpoint->rails.lead && !endpoint->rails.wanted)
        endpoint_stir(endpoint);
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

void output_elect(struct endpoint *endpoint)
{
    if (endpoint->rails.lead)
        return;
    list_for_each (rail, &endpoint->rails.all, struct rail, node) {
        if (rail_holds_order(rail)) {
            rail_ask_for_ack(rail);
            return;
        }
    }
    endpoint->rails.lead = quickest(endpoint, NULL);
    if (!endpoint->rails.lead)
        return;
    for (struct segment *segment; (segment = list_pop(&endpoint->rails.parked, struct segment, node));)
        rail_append(endpoint->rails.lead, segment);
    endpoint->rails.hurried = true;
}

void output_review_lead(struct endpoint *endpoint)
{
    struct rail *lead = endpoint->rails.lead;
    if (lead && quickest(endpoint, lead) != lead) {
        endpoint->rails.lead = NULL;
        endpoint_stir(endpoint);
    }
}
