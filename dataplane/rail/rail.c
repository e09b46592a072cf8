#include "dataplane/rail/rail.h"

#include "base/containers/iov_iter.h"
#include "dataplane/core/endpoint.h"
#include "dataplane/rail/stripe.h"
#include "dataplane/rail/tx.h"

#include <errno.h>
#include <stdlib.h>

enum { WRITE_PIECES = 256 };

struct rail *rail_new(struct endpoint *endpoint, struct link *link)
{
    struct rail *rail = calloc(1, sizeof *rail);
    if (!rail)
        return NULL;
    rail->endpoint = endpoint;
    rail->link = link;
    rail->id = link->path.rail_id;
    rail->used_at = endpoint->dp->now;
    rail->health.round_trip = link->kind->health(link).round_trip;
    link->rail = rail;
    list_init(&rail->kept);
    list_init(&rail->intake.landing.in_region);
    list_append(&endpoint->rails.all, &rail->node);
    keepalive_join(rail);
    return rail;
}

void rail_free(struct rail *rail)
{
    segment_free_all(rail->endpoint, &rail->kept);
    list_remove(&rail->node);
    free(rail);
}

struct rail *rail_find(const struct endpoint *endpoint, uint64_t id)
{
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        if (rail->id == id)
            return rail;
    return NULL;
}

void rail_append(struct rail *rail, struct segment *segment)
{
    list_append(&rail->kept, &segment->node);
    if (!rail->cursor)
        rail->cursor = segment;
    rail->given += segment->frames;
    if (segment->bulk)
        stripe_note_given(rail, segment->payload);
    else if (segment->frames)
        rail->ordered_until = rail->given;
}

void rail_say(struct rail *rail, const struct frame *frame)
{
    size_t size = frame_header_size(frame->kind);
    struct segment *block = output_block(rail->endpoint, rail, size);
    if (!block) {
        endpoint_doom_no_memory(rail->endpoint);
        return;
    }
    frame_encode(frame, block->bytes + block->used);
    block->used += size;
    output_hold(rail->endpoint);
}

void rail_acknowledge(struct rail *rail, struct rail *carrier)
{
    rail->ack_due = false;
    rail->unacknowledged_bytes = 0;
    rail_say(carrier, &(struct frame){.kind = FRAME_ACK, .id = rail->id, .total = rail->taken});
}

void rail_ping(struct rail *rail)
{
    rail->health.pinged = true;
    rail_say(rail, &(struct frame){.kind = FRAME_PING});
    output_hurry(rail->endpoint);
}

APART void rail_ask_for_ack(struct rail *rail)
{
    if (rail->state != RAIL_WORKING || rail->given <= MAX(rail->acknowledged, rail->asked_until))
        return;
    rail->asked_until = rail->given;
    rail_ping(rail);
}

/* Freeing a segment can complete an operation and so queue more, which only ever adds to the far end. */
static void free_acknowledged(struct rail *rail)
{
    for (struct segment *first; (first = list_first(&rail->kept, struct segment, node));) {
        if (first == rail->cursor || rail->freed + first->frames > rail->acknowledged)
            return;
        rail->freed += first->frames;
        if (first->bulk)
            stripe_note_acknowledged(rail, first->payload);
        segment_free(rail->endpoint, first);
    }
}

bool rail_take_ack(struct rail *rail, uint64_t count)
{
    if (count > rail->given)
        return false;
    rail->acknowledged = MAX(rail->acknowledged, count);
    rail->health.pinged = false;
    free_acknowledged(rail);
    return true;
}

/* What one write is given. */
struct batch {
    size_t count;
    size_t length;
    bool lent;
    struct iovec pieces[WRITE_PIECES];
};

/* Whether a loan was still good is known only once it has been read. A put would by then have shown the bytes
 * to its target's program. */
static bool is_for_lending(struct link *link, const struct segment *segment)
{
    return segment->lender && !segment->copy && segment->lender->kind != REQUEST_PUT && link->kind->lends &&
           link->kind->lends(link, segment->payload, layout_piece_length(&segment->lender->memory));
}

/* A payload that is lent makes a batch by itself. */
static void gather(const struct rail *rail, struct batch *batch)
{
    batch->count = 0;
    batch->lent = false;
    bool more = true;
    for (struct segment *segment = rail->cursor; segment && more && batch->count < WRITE_PIECES;
         segment = list_next(&rail->kept, segment, struct segment, node)) {
        bool lending = is_for_lending(rail->link, segment);
        bool only_header = lending && segment->written < segment->used;
        size_t room = only_header ? 1 : WRITE_PIECES - batch->count;
        batch->count += segment_gather(segment, batch->pieces + batch->count, room, &more);
        batch->lent = lending && !only_header;
        segment->lent |= batch->lent;
        more &= !lending;
    }
    batch->length = iov_length(batch->pieces, batch->count);
}

static void advance(struct rail *rail, size_t length)
{
    rail->traffic.writes++;
    rail->traffic.bytes_sent += length;
    rail->used_at = rail->endpoint->dp->now;
    for (struct segment *segment; (segment = rail->cursor);) {
        size_t step = MIN(length, segment_size(segment) - segment->written);
        segment->written += step;
        length -= step;
        if (segment->written < segment_size(segment))
            return;
        rail->cursor = list_next(&rail->kept, segment, struct segment, node);
    }
}

void rail_block(struct rail *rail)
{
    rail->blocked = true;
    rail->awaiting_room = true;
    rail->link->kind->await_room(rail->link, true);
}

void rail_rest(struct rail *rail)
{
    if (!rail->awaiting_room || rail->blocked || rail->state != RAIL_WORKING)
        return;
    rail->awaiting_room = false;
    rail->link->kind->await_room(rail->link, false);
}

static void write_once(struct rail *rail)
{
    const struct link_kind *kind = rail->link->kind;
    struct batch batch;
    gather(rail, &batch);
    ssize_t written =
        batch.length ? (batch.lent ? kind->lend : kind->write)(rail->link, batch.pieces, batch.count) : 0;
    if (written >= 0)
        advance(rail, (size_t)written);
    if (written == (ssize_t)batch.length)
        return;
    rail_block(rail);
    if (written == -EFAULT) {
        /* The frame can be neither finished nor taken back, and would break every new rail too. */
        endpoint_doom(rail->endpoint, RH_SYSTEM,
                      "was given up, because memory was unmapped while an operation with it was reading it");
    } else if (written < 0 && written != -EAGAIN) {
        rail->write_error = (int)-written;
        endpoint_stir(rail->endpoint);
    }
}

void rail_write(struct rail *rail)
{
    struct endpoint *endpoint = rail->endpoint;
    if (rail->state != RAIL_WORKING || rail->blocked)
        return;
    if (rail->cursor) {
        rail->health.in_doubt = true;
        endpoint_enliven(endpoint);
        if (endpoint_is_self(endpoint))
            endpoint_stir(endpoint);
    }
    while (rail->cursor && !rail->blocked)
        write_once(rail);
    free_acknowledged(rail);
}

COLD void rail_break(struct rail *rail, const char *cause)
{
    if (rail->state != RAIL_WORKING)
        return;
    rail->state = RAIL_BROKEN;
    text_copy(rail->closing.cause, sizeof rail->closing.cause, cause);
    endpoint_stir(rail->endpoint);
}

/* Through a proxy only the peer's process can answer, and that may have to wait for a processor. */
nanos rail_longest_patience(const struct rail *rail)
{
    nanos allowed = rail->endpoint->dp->settings->timeouts.peer;
    bool proxied = rail->link && rail->link->path.proxied;
    return MIN(MAX(PATIENCE_ALONE, proxied ? allowed / 4 : 0), allowed / 2) + 4 * rail->health.round_trip;
}
