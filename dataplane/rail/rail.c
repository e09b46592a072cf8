#include "dataplane/rail/rail.h"

#include "base/containers/iov_iter.h"
#include "dataplane/core/endpoint.h"
#include "dataplane/rail/stripe.h"
#include "dataplane/rail/tx.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { WRITE_PIECES = 256 };

struct rail *rail_new(struct endpoint *endpoint, struct link *link)
{
    struct rail *rail = calloc(1, sizeof *rail);
    if (!rail)
        return NULL;
    rail->endpoint = endpoint;
    rail->link = link;
    rail->in_place = link->kind->in_place;
    rail->id = link->path.rail_id;
    rail->used_at = endpoint->dp->now;
    rail->health.round_trip = link->kind->health(link).round_trip;
    link->rail = rail;
    list_init(&rail->kept);
    list_init(&rail->rx.rx_frame.in_region);
    list_append(&endpoint->rails.all, &rail->node);
    endpoint->rails.rdma_count += rail_id_is_rdma(rail->id);
    keepalive_join(rail);
    return rail;
}

void rail_free(struct rail *rail)
{
    tx_buffer_free_all(rail->endpoint, &rail->kept);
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

static void note_written(struct rail *rail, size_t length)
{
    rail->traffic.writes++;
    rail->traffic.bytes_sent += length;
    rail->used_at = rail->endpoint->dp->now;
}

static void commit(struct rail *rail)
{
    size_t length = (size_t)(rail->reserved.at - rail->reserved.start);
    if (!length)
        return;
    rail->in_place->commit(rail->link, length, rail->given);
    rail->reserved.start = rail->reserved.at = rail->reserved.end = NULL;
    note_written(rail, length);
    endpoint_arm_timer(rail->endpoint);
}

NOINLINE FLATTEN bool rail_reserve(struct rail *rail, size_t size)
{
    commit(rail);
    struct iovec room = rail->cursor ? (struct iovec){0} : rail->in_place->reserve(rail->link, size);
    rail->reserved.start = rail->reserved.at = room.iov_base;
    rail->reserved.end = iov_offset(room.iov_base, room.iov_len);
    return room.iov_len;
}

/* The peer could have changed them. False unless they are whole frames. */
static bool count_frames(struct tx_buffer *block)
{
    struct frame frame;
    size_t at = 0;
    for (; at < block->used; block->frames += frame_is_counted(&frame)) {
        int header = frame_decode(&frame, block->bytes + at, block->used - at);
        if (header <= 0)
            return false;
        at += (size_t)header + frame.iov_size + frame.length;
    }
    return at == block->used && block->frames <= block->end;
}

static bool keep_frames(struct rail *rail, const struct link_frames *frames, struct list **behind)
{
    struct tx_buffer *block = tx_buffer_new(rail->endpoint, frames->bytes.iov_len);
    if (!block) {
        endpoint_fail_no_memory(rail->endpoint);
        return false;
    }
    memcpy(block->bytes, frames->bytes.iov_base, block->capacity);
    block->used = block->written = block->capacity;
    block->end = frames->end;
    bool is_sound = count_frames(block);
    if (!is_sound || !block->frames) {
        tx_buffer_free(rail->endpoint, block);
        return is_sound || endpoint_reject(rail->endpoint, "changes to frames that were not its own");
    }
    while (*behind != &rail->kept && CONTAINER_OF(*behind, struct tx_buffer, node)->end < block->end)
        *behind = (*behind)->next;
    list_append(*behind, &block->node);
    return true;
}

COLD bool rail_keep_unread(struct rail *rail)
{
    if (!rail->in_place || !rail->link)
        return true;
    commit(rail);
    struct list *behind = rail->kept.next;
    for (struct link_frames frames; rail->in_place->next_unread(rail->link, &frames);)
        if (frames.end > rail->acknowledged && !keep_frames(rail, &frames, &behind))
            return false;
    return true;
}

void rail_append(struct rail *rail, struct tx_buffer *buffer)
{
    commit(rail);
    list_append(&rail->kept, &buffer->node);
    if (!rail->cursor)
        rail->cursor = buffer;
    rail->given += buffer->frames;
    buffer->end = rail->given;
    if (buffer->bulk)
        stripe_note_given(rail, buffer->payload);
    else if (buffer->frames)
        rail->ordered_until = rail->given;
}

void rail_say(struct rail *rail, const struct frame *frame)
{
    uint8_t *to = tx_space(rail->endpoint, rail, frame_header_size(frame->kind), false);
    if (!to) {
        endpoint_fail_no_memory(rail->endpoint);
        return;
    }
    frame_encode(frame, to);
    tx_cork(rail->endpoint);
}

void rail_acknowledge(struct rail *rail, struct rail *via)
{
    rail->ack_due = false;
    rail->unacknowledged_bytes = 0;
    rail_say(via, &(struct frame){.kind = FRAME_ACK, .id = rail->id, .total = rail->taken});
}

void rail_ping(struct rail *rail)
{
    rail->health.pinged = true;
    rail_say(rail, &(struct frame){.kind = FRAME_PING});
    tx_schedule(rail->endpoint);
}

NOINLINE void rail_ask_for_ack(struct rail *rail)
{
    if (rail->state != RAIL_WORKING || rail->given <= MAX(rail->acknowledged, rail->asked_until))
        return;
    rail->asked_until = rail->given;
    rail_ping(rail);
}

/* Freeing a transmit buffer can complete an operation and so queue more, which only ever adds to the far
 * end. */
static void free_acknowledged(struct rail *rail)
{
    for (struct tx_buffer *first; (first = list_first(&rail->kept, struct tx_buffer, node));) {
        if (first == rail->cursor || first->end > rail->acknowledged)
            return;
        if (first->bulk)
            stripe_note_acknowledged(rail, first->payload);
        tx_buffer_free(rail->endpoint, first);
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
    bool by_reference;
    struct iovec pieces[WRITE_PIECES];
};

/* Whether the memory of a CMA copy was still valid is known only after the copy. A put would by then have
 * shown the bytes to its target's program. An RDMA read has no such fault, but goes only into memory that an
 * operation has set aside, which a message that has yet to be matched lacks. */
static bool goes_by_reference(struct link *link, const struct tx_buffer *buffer)
{
    const struct request *owner = buffer->owner;
    if (!link->kind->prefers_reference || !owner || buffer->copy)
        return false;
    bool suits = link->kind->revokes_references ? buffer->bulk || owner->kind != REQUEST_SEND
                                                : owner->kind != REQUEST_PUT;
    return suits && link->kind->prefers_reference(link, buffer->payload, layout_piece_length(&owner->memory));
}

/* A payload that goes by reference makes a batch by itself. */
static void gather(const struct rail *rail, struct batch *batch)
{
    batch->count = 0;
    batch->by_reference = false;
    bool more = true;
    for (struct tx_buffer *buffer = rail->cursor; buffer && more && batch->count < WRITE_PIECES;
         buffer = list_next(&rail->kept, buffer, struct tx_buffer, node)) {
        bool by_reference = goes_by_reference(rail->link, buffer);
        bool only_header = by_reference && buffer->written < buffer->used;
        size_t room = only_header ? 1 : WRITE_PIECES - batch->count;
        batch->count += tx_buffer_gather(buffer, batch->pieces + batch->count, room, &more);
        batch->by_reference = by_reference && !only_header;
        buffer->by_reference |= batch->by_reference;
        more &= !by_reference;
    }
    batch->length = iov_length(batch->pieces, batch->count);
}

static void advance(struct rail *rail, size_t length)
{
    note_written(rail, length);
    for (struct tx_buffer *buffer; (buffer = rail->cursor);) {
        size_t step = MIN(length, tx_buffer_size(buffer) - buffer->written);
        buffer->written += step;
        length -= step;
        if (buffer->written < tx_buffer_size(buffer))
            return;
        rail->cursor = list_next(&rail->kept, buffer, struct tx_buffer, node);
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
    ssize_t written = batch.length ? (batch.by_reference ? kind->write_reference
                                                         : kind->write)(rail->link, batch.pieces, batch.count)
                                   : 0;
    if (written >= 0)
        advance(rail, (size_t)written);
    if (written == (ssize_t)batch.length)
        return;
    rail_block(rail);
    if (written == -EFAULT) {
        /* The frame can be neither finished nor taken back, and would break every new rail too. */
        endpoint_fail(rail->endpoint, RH_SYSTEM,
                      "was given up, because memory was unmapped while an operation with it was reading it");
    } else if (written < 0 && written != -EAGAIN) {
        rail->write_error = (int)-written;
        endpoint_schedule(rail->endpoint);
    }
}

void rail_write(struct rail *rail)
{
    struct endpoint *endpoint = rail->endpoint;
    commit(rail);
    if (rail->state != RAIL_WORKING || rail->blocked)
        return;
    if (rail->cursor) {
        rail->health.in_doubt = true;
        endpoint_arm_timer(endpoint);
        if (endpoint_is_self(endpoint))
            endpoint_schedule(endpoint);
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
    endpoint_schedule(rail->endpoint);
}

/* An RDMA rail is made anew without the control plane, so nobody needs to hear of a failure. */
COLD void rail_revoke(struct rail *rail)
{
    rail->closing.released |= rail->state == RAIL_WORKING && rail_id_is_rdma(rail->id);
    rail_break(rail, "memory was taken back in the middle of a transfer");
}

void rail_drop_payload(struct rail *rail)
{
    rail->rx.rx_frame.room = 0;
    if (rail->link && rail->link->is_reading)
        rail_revoke(rail);
}

/* Through a proxy only the peer's process can answer, and that may have to wait for a processor. */
nanos rail_longest_timeout(const struct rail *rail)
{
    nanos allowed = rail->endpoint->dp->settings->timeouts.peer;
    bool proxied = rail->link && rail->link->path.proxied;
    return MIN(MAX(TIMEOUT_ALONE, proxied ? allowed / 4 : 0), allowed / 2) + 4 * rail->health.round_trip;
}
