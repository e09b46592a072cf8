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

void exchange_init(struct exchange *exchange, const struct exchange_terms *terms, nanos now)
{
    *exchange = (struct exchange){.terms = *terms, .heard = now, .doubt_ends = NEVER};
    list_init(&exchange->queue);
    window_init(&exchange->window);
}

static void dequeue(struct exchange *exchange)
{
    struct queued *queued = list_pop(&exchange->queue, struct queued, node);
    blob_release(queued->message);
    free(queued);
    exchange->transfer = TRANSFER_NONE;
    exchange->offset = 0;
}

void exchange_free(struct exchange *exchange)
{
    while (!list_empty(&exchange->queue))
        dequeue(exchange);
    window_free(&exchange->window);
    for (size_t i = 0; i < RECEIPT_SPAN; i++)
        blob_release(exchange->held[i].bytes);
    blob_release(exchange->arrival);
}

static void fail(struct exchange *exchange, int error)
{
    if (!exchange_has_ended(exchange))
        exchange->error = error;
}

bool exchange_has_ended(const struct exchange *exchange)
{
    return exchange->error || exchange->hung_up || (exchange->finished && window_is_empty(&exchange->window));
}

void exchange_close(struct exchange *exchange)
{
    exchange->closing = true;
    blob_release(exchange->arrival);
    exchange->arrival = NULL;
}

void exchange_doubt(struct exchange *exchange, int error, nanos now)
{
    nanos time = exchange->closing ? 0 : DOUBT_TIME + 2 * window_timeout(&exchange->window);
    exchange->doubt = error;
    exchange->doubt_ends = MIN(exchange->doubt_ends, now + time);
}

/* ---- Receiving ---- */

static void hold(struct exchange *exchange, const struct piece *piece)
{
    uint32_t ahead = piece->sequence - exchange->receipt.next;
    if (ahead >= RECEIPT_SPAN || exchange->receipt.held >> ahead & 1)
        return;
    struct blob *bytes = blob_copy(piece->bytes.iov_base, piece->bytes.iov_len);
    if (!bytes) {
        fail(exchange, ENOMEM);
        return;
    }
    exchange->held[piece->sequence % RECEIPT_SPAN] = (struct held_piece){piece->kind, bytes};
    exchange->receipt.held |= (uint64_t)1 << ahead;
}

void exchange_take(struct exchange *exchange, uint64_t number, const struct contents *contents, nanos now)
{
    exchange->heard = now;
    exchange->doubt_ends = NEVER;
    exchange->receipt.echo = MAX(exchange->receipt.echo, number);
    window_take_receipt(&exchange->window, &contents->receipt, now);
    if (contents->piece.kind == PIECE_ABORT)
        fail(exchange, ECONNRESET);
    if (contents->piece.kind < PIECE_PING)
        return;
    exchange->unacknowledged++;
    hold(exchange, &contents->piece);
}

static void take_request(struct exchange *exchange, const struct blob *bytes)
{
    struct cursor cursor = cursor_over(bytes->bytes, bytes->length);
    size_t length = cursor_get(&cursor, REQUEST_BYTES);
    if (!length || exchange->requested || exchange->missing)
        fail(exchange, EPROTO);
    else if (length > exchange->terms.message_max)
        fail(exchange, EMSGSIZE);
    else
        exchange->requested = length;
}

/* One that is closing still lets the peer send, or two that close at once would wait for each other. */
void exchange_clear_to_send(struct exchange *exchange)
{
    exchange->missing = exchange->requested;
    exchange->requested = 0;
    exchange->clear_due = true;
    exchange->arrival = exchange->closing ? NULL : blob_new(exchange->missing);
    if (!exchange->closing && !exchange->arrival)
        fail(exchange, ENOMEM);
}

static struct blob *take_segment(struct exchange *exchange, const struct blob *bytes)
{
    struct blob *message = exchange->arrival;
    if (bytes->length > exchange->missing) {
        fail(exchange, EPROTO);
        return NULL;
    }
    if (message)
        memcpy(message->bytes + message->length - exchange->missing, bytes->bytes, bytes->length);
    exchange->missing -= bytes->length;
    if (exchange->missing)
        return NULL;
    exchange->arrival = NULL;
    return message;
}

/* Gives the message that it completes, or NULL. */
static struct blob *take_piece(struct exchange *exchange, struct held_piece piece)
{
    if (piece.kind == PIECE_MESSAGE && !exchange->closing)
        return blob_hold(piece.bytes);
    if (piece.kind == PIECE_SEGMENT)
        return take_segment(exchange, piece.bytes);
    if (piece.kind == PIECE_REQUEST)
        take_request(exchange, piece.bytes);
    else if (piece.kind == PIECE_FINISH)
        exchange->hung_up = true;
    else if (piece.kind == PIECE_CLEAR && exchange->transfer == TRANSFER_REQUESTED)
        exchange->transfer = TRANSFER_CLEARED;
    else if (piece.kind == PIECE_CLEAR)
        fail(exchange, EPROTO);
    return NULL;
}

struct blob *exchange_read(struct exchange *exchange)
{
    struct blob *message = NULL;
    while (!message && exchange->receipt.held & 1 && !exchange->error && !exchange->hung_up) {
        struct held_piece *place = &exchange->held[exchange->receipt.next++ % RECEIPT_SPAN];
        exchange->receipt.held >>= 1;
        exchange->unacknowledged = MAX(exchange->unacknowledged, 1);
        message = take_piece(exchange, *place);
        blob_release(place->bytes);
        place->bytes = NULL;
    }
    return message;
}

/* ---- Sending ---- */

void exchange_send(struct exchange *exchange, struct blob *message)
{
    struct queued *queued = message->length <= exchange->terms.message_max ? malloc(sizeof *queued) : NULL;
    if (!queued) {
        fail(exchange, message->length > exchange->terms.message_max ? EMSGSIZE : ENOMEM);
        return;
    }
    queued->message = blob_hold(message);
    list_append(&exchange->queue, &queued->node);
    exchange->queued += message->length;
}

bool exchange_is_busy(const struct exchange *exchange)
{
    return !exchange_has_ended(exchange) &&
           (!list_empty(&exchange->queue) || !window_is_empty(&exchange->window));
}

static uint32_t add_from_queue(struct exchange *exchange, struct blob *message)
{
    size_t room = exchange->terms.mtu - SEALED_OVERHEAD;
    if (message->length > room && exchange->transfer == TRANSFER_NONE) {
        exchange->transfer = TRANSFER_REQUESTED;
        return window_add(&exchange->window, (struct flight){.kind = PIECE_REQUEST, .message = message});
    }
    struct flight flight = {.kind = message->length > room ? PIECE_SEGMENT : PIECE_MESSAGE,
                            .message = message,
                            .offset = exchange->offset,
                            .length = (uint32_t)MIN(message->length - exchange->offset, room)};
    uint32_t sequence = window_add(&exchange->window, flight);
    exchange->offset += flight.length;
    exchange->queued -= flight.length;
    if (exchange->offset == message->length)
        dequeue(exchange);
    return sequence;
}

static nanos ping_due(const struct exchange *exchange)
{
    if (!window_is_empty(&exchange->window))
        return NEVER;
    return exchange->doubt_ends == NEVER ? exchange->heard + exchange->terms.idle : 0;
}

/* Puts a new piece into the window, if there is one to send. */
static bool pick_new(struct exchange *exchange, nanos now, uint32_t *sequence)
{
    struct queued *first = list_first(&exchange->queue, struct queued, node);
    enum piece_kind kind = PIECE_PING;
    if (exchange->clear_due) {
        exchange->clear_due = false;
        kind = PIECE_CLEAR;
    } else if (first && exchange->transfer != TRANSFER_REQUESTED) {
        *sequence = add_from_queue(exchange, first->message);
        return true;
    } else if (!first && exchange->closing && !exchange->finished) {
        exchange->finished = true;
        kind = PIECE_FINISH;
    } else if (now < ping_due(exchange)) {
        return false;
    }
    *sequence = window_add(&exchange->window, (struct flight){.kind = kind});
    return true;
}

static struct piece piece_for(struct exchange *exchange, uint32_t sequence)
{
    const struct flight *flight = window_flight(&exchange->window, sequence);
    struct piece piece = {.kind = flight->kind, .sequence = sequence};
    if (flight->kind == PIECE_REQUEST) {
        struct cursor cursor = cursor_over(exchange->request, REQUEST_BYTES);
        cursor_put(&cursor, flight->message->length, REQUEST_BYTES);
        piece.bytes = (struct iovec){exchange->request, REQUEST_BYTES};
    } else if (flight->message) {
        piece.bytes = (struct iovec){flight->message->bytes + flight->offset, flight->length};
    }
    return piece;
}

static nanos patience_ends(const struct exchange *exchange)
{
    return exchange->window.timeouts >= TRIES_LEAST ? exchange->heard + exchange->terms.patience : NEVER;
}

uint64_t exchange_next(struct exchange *exchange, nanos now, struct contents *contents)
{
    if (now >= exchange->doubt_ends)
        fail(exchange, exchange->doubt);
    if (now >= patience_ends(exchange))
        fail(exchange, ETIMEDOUT);

    *contents = (struct contents){.receipt = exchange->receipt};
    uint32_t sequence = 0;
    if (!exchange_has_ended(exchange) &&
        (window_pick_repeat(&exchange->window, now, &sequence) ||
         (window_has_room(&exchange->window) && pick_new(exchange, now, &sequence)))) {
        contents->piece = piece_for(exchange, sequence);
        window_sent(&exchange->window, sequence, exchange->last_number + 1, now);
    } else if (!exchange->unacknowledged) {
        return 0;
    }
    exchange->unacknowledged = 0;
    return ++exchange->last_number;
}

uint64_t exchange_abort(struct exchange *exchange, struct contents *contents)
{
    *contents = (struct contents){.receipt = exchange->receipt, .piece.kind = PIECE_ABORT};
    return ++exchange->last_number;
}

nanos exchange_due(const struct exchange *exchange)
{
    if (exchange_has_ended(exchange))
        return NEVER;
    nanos sending = MIN(window_due(&exchange->window), ping_due(exchange));
    return MIN(sending, MIN(exchange->doubt_ends, patience_ends(exchange)));
}
