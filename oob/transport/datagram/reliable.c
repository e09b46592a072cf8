#include "oob/transport/datagram/reliable.h"

#include <errno.h>
#include <stdlib.h>

#define DOUBT_TIME (50 * MILLISECOND)

/* A process that was stopped has heard nothing either, so it must have asked before it gives up. */
enum { TRIES_LEAST = 3 };

struct queued {
    struct list node;
    struct blob *message;
};

void reliable_init(struct reliable *reliable, const struct reliable_terms *terms, nanos now)
{
    *reliable = (struct reliable){.terms = *terms, .heard = now, .doubt_ends = NEVER};
    list_init(&reliable->queue);
    window_init(&reliable->window);
}

static void dequeue(struct reliable *reliable)
{
    struct queued *queued = list_pop(&reliable->queue, struct queued, node);
    blob_release(queued->message);
    free(queued);
    reliable->transfer = TRANSFER_NONE;
    reliable->offset = 0;
}

void reliable_free(struct reliable *reliable)
{
    while (!list_empty(&reliable->queue))
        dequeue(reliable);
    window_free(&reliable->window);
    for (size_t i = 0; i < ACK_SPAN; i++)
        blob_release(reliable->held[i].bytes);
    blob_release(reliable->incoming);
}

static void fail(struct reliable *reliable, int error)
{
    if (!reliable_has_ended(reliable))
        reliable->error = error;
}

bool reliable_has_ended(const struct reliable *reliable)
{
    return reliable->error || reliable->hung_up || (reliable->finished && window_is_empty(&reliable->window));
}

void reliable_close(struct reliable *reliable)
{
    reliable->closing = true;
    blob_release(reliable->incoming);
    reliable->incoming = NULL;
}

void reliable_doubt(struct reliable *reliable, int error, nanos now)
{
    nanos time = reliable->closing ? 0 : DOUBT_TIME + 2 * window_timeout(&reliable->window);
    reliable->doubt = error;
    reliable->doubt_ends = MIN(reliable->doubt_ends, now + time);
}

/* ---- Receiving ---- */

static void hold(struct reliable *reliable, const struct chunk *chunk)
{
    uint32_t ahead = chunk->sequence - reliable->ack.next;
    if (ahead >= ACK_SPAN || reliable->ack.held >> ahead & 1)
        return;
    struct blob *bytes = blob_copy(chunk->bytes.iov_base, chunk->bytes.iov_len);
    if (!bytes) {
        fail(reliable, ENOMEM);
        return;
    }
    reliable->held[chunk->sequence % ACK_SPAN] = (struct held_chunk){chunk->kind, bytes};
    reliable->ack.held |= (uint64_t)1 << ahead;
}

void reliable_take(struct reliable *reliable, uint64_t number, const struct contents *contents, nanos now)
{
    reliable->heard = now;
    reliable->doubt_ends = NEVER;
    reliable->ack.echo = MAX(reliable->ack.echo, number);
    window_take_ack(&reliable->window, &contents->ack, now);
    if (contents->chunk.kind == CHUNK_ABORT)
        fail(reliable, ECONNRESET);
    if (contents->chunk.kind < CHUNK_PING)
        return;
    reliable->unacknowledged++;
    hold(reliable, &contents->chunk);
}

static void take_request(struct reliable *reliable, const struct blob *bytes)
{
    struct cursor cursor = cursor_over(bytes->bytes, bytes->length);
    size_t length = cursor_get(&cursor, REQUEST_BYTES);
    if (!length || reliable->requested || reliable->missing)
        fail(reliable, EPROTO);
    else if (length > reliable->terms.message_max)
        fail(reliable, EMSGSIZE);
    else
        reliable->requested = length;
}

/* One that is closing still lets the peer send, or two that close at once would wait for each other. */
void reliable_clear_to_send(struct reliable *reliable)
{
    reliable->missing = reliable->requested;
    reliable->requested = 0;
    reliable->clear_due = true;
    reliable->incoming = reliable->closing ? NULL : blob_new(reliable->missing);
    if (!reliable->closing && !reliable->incoming)
        fail(reliable, ENOMEM);
}

static struct blob *take_segment(struct reliable *reliable, const struct blob *bytes)
{
    struct blob *message = reliable->incoming;
    if (bytes->length > reliable->missing) {
        fail(reliable, EPROTO);
        return NULL;
    }
    if (message)
        memcpy(message->bytes + message->length - reliable->missing, bytes->bytes, bytes->length);
    reliable->missing -= bytes->length;
    if (reliable->missing)
        return NULL;
    reliable->incoming = NULL;
    return message;
}

/* Gives the message that it completes, or NULL. */
static struct blob *take_chunk(struct reliable *reliable, struct held_chunk chunk)
{
    if (chunk.kind == CHUNK_MESSAGE && !reliable->closing)
        return blob_hold(chunk.bytes);
    if (chunk.kind == CHUNK_SEGMENT)
        return take_segment(reliable, chunk.bytes);
    if (chunk.kind == CHUNK_REQUEST)
        take_request(reliable, chunk.bytes);
    else if (chunk.kind == CHUNK_FINISH)
        reliable->hung_up = true;
    else if (chunk.kind == CHUNK_CLEAR && reliable->transfer == TRANSFER_REQUESTED)
        reliable->transfer = TRANSFER_CLEARED;
    else if (chunk.kind == CHUNK_CLEAR)
        fail(reliable, EPROTO);
    return NULL;
}

struct blob *reliable_read(struct reliable *reliable)
{
    struct blob *message = NULL;
    while (!message && reliable->ack.held & 1 && !reliable->error && !reliable->hung_up) {
        struct held_chunk *place = &reliable->held[reliable->ack.next++ % ACK_SPAN];
        reliable->ack.held >>= 1;
        reliable->unacknowledged = MAX(reliable->unacknowledged, 1);
        message = take_chunk(reliable, *place);
        blob_release(place->bytes);
        place->bytes = NULL;
    }
    return message;
}

/* ---- Sending ---- */

void reliable_send(struct reliable *reliable, struct blob *message)
{
    struct queued *queued = message->length <= reliable->terms.message_max ? malloc(sizeof *queued) : NULL;
    if (!queued) {
        fail(reliable, message->length > reliable->terms.message_max ? EMSGSIZE : ENOMEM);
        return;
    }
    queued->message = blob_hold(message);
    list_append(&reliable->queue, &queued->node);
    reliable->queued += message->length;
}

bool reliable_is_busy(const struct reliable *reliable)
{
    return !reliable_has_ended(reliable) &&
           (!list_empty(&reliable->queue) || !window_is_empty(&reliable->window));
}

static uint32_t add_from_queue(struct reliable *reliable, struct blob *message)
{
    size_t room = reliable->terms.mtu - SEALED_OVERHEAD;
    if (message->length > room && reliable->transfer == TRANSFER_NONE) {
        reliable->transfer = TRANSFER_REQUESTED;
        return window_add(&reliable->window, (struct flight){.kind = CHUNK_REQUEST, .message = message});
    }
    struct flight flight = {.kind = message->length > room ? CHUNK_SEGMENT : CHUNK_MESSAGE,
                            .message = message,
                            .offset = reliable->offset,
                            .length = (uint32_t)MIN(message->length - reliable->offset, room)};
    uint32_t sequence = window_add(&reliable->window, flight);
    reliable->offset += flight.length;
    reliable->queued -= flight.length;
    if (reliable->offset == message->length)
        dequeue(reliable);
    return sequence;
}

static nanos ping_due(const struct reliable *reliable)
{
    if (!window_is_empty(&reliable->window))
        return NEVER;
    return reliable->doubt_ends == NEVER ? reliable->heard + reliable->terms.idle : 0;
}

/* Puts a new chunk into the window, if there is one to send. */
static bool pick_new(struct reliable *reliable, nanos now, uint32_t *sequence)
{
    struct queued *first = list_first(&reliable->queue, struct queued, node);
    enum chunk_kind kind = CHUNK_PING;
    if (reliable->clear_due) {
        reliable->clear_due = false;
        kind = CHUNK_CLEAR;
    } else if (first && reliable->transfer != TRANSFER_REQUESTED) {
        *sequence = add_from_queue(reliable, first->message);
        return true;
    } else if (!first && reliable->closing && !reliable->finished) {
        reliable->finished = true;
        kind = CHUNK_FINISH;
    } else if (now < ping_due(reliable)) {
        return false;
    }
    *sequence = window_add(&reliable->window, (struct flight){.kind = kind});
    return true;
}

static struct chunk chunk_for(struct reliable *reliable, uint32_t sequence)
{
    const struct flight *flight = window_flight(&reliable->window, sequence);
    struct chunk chunk = {.kind = flight->kind, .sequence = sequence};
    if (flight->kind == CHUNK_REQUEST) {
        struct cursor cursor = cursor_over(reliable->request, REQUEST_BYTES);
        cursor_put(&cursor, flight->message->length, REQUEST_BYTES);
        chunk.bytes = (struct iovec){reliable->request, REQUEST_BYTES};
    } else if (flight->message) {
        chunk.bytes = (struct iovec){flight->message->bytes + flight->offset, flight->length};
    }
    return chunk;
}

static nanos timeout_ends(const struct reliable *reliable)
{
    return reliable->window.timeouts >= TRIES_LEAST ? reliable->heard + reliable->terms.stall_timeout : NEVER;
}

uint64_t reliable_next(struct reliable *reliable, nanos now, struct contents *contents)
{
    if (now >= reliable->doubt_ends)
        fail(reliable, reliable->doubt);
    if (now >= timeout_ends(reliable))
        fail(reliable, ETIMEDOUT);

    *contents = (struct contents){.ack = reliable->ack};
    uint32_t sequence = 0;
    if (!reliable_has_ended(reliable) &&
        (window_pick_repeat(&reliable->window, now, &sequence) ||
         (window_has_room(&reliable->window) && pick_new(reliable, now, &sequence)))) {
        contents->chunk = chunk_for(reliable, sequence);
        window_sent(&reliable->window, sequence, reliable->last_number + 1, now);
    } else if (!reliable->unacknowledged) {
        return 0;
    }
    reliable->unacknowledged = 0;
    return ++reliable->last_number;
}

uint64_t reliable_abort(struct reliable *reliable, struct contents *contents)
{
    *contents = (struct contents){.ack = reliable->ack, .chunk.kind = CHUNK_ABORT};
    return ++reliable->last_number;
}

nanos reliable_due(const struct reliable *reliable)
{
    if (reliable_has_ended(reliable))
        return NEVER;
    nanos sending = MIN(window_due(&reliable->window), ping_due(reliable));
    return MIN(sending, MIN(reliable->doubt_ends, timeout_ends(reliable)));
}
