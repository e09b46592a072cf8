/* A conduit that has keys: a control connection, made of an exchange and a seal. */
#include "oob/transport/datagram/connection.h"

#include <errno.h>
#include <stdlib.h>

enum {
    ASSEMBLING_MAX = 32 * 1024 * 1024, /* in one hub; a larger message comes alone */
    DATAGRAMS_PER_RECEIPT = 4,         /* at most, so that one lost receipt does not stall a whole window */
};

static struct conduit *inside(struct connection *connection)
{
    return CONTAINER_OF(connection, struct conduit, connection);
}

/* ---- Clearing large messages to come, in the order of their requests ---- */

static void wake_next_request(struct hub *hub)
{
    struct conduit *next = list_first(&hub->requests, struct conduit, request);
    if (next)
        timer_soon(&next->timer);
}

static void end_assembly(struct conduit *conduit)
{
    conduit->hub->assembling -= conduit->assembling;
    conduit->assembling = 0;
    wake_next_request(conduit->hub);
}

static void consider_request(struct conduit *conduit)
{
    struct hub *hub = conduit->hub;
    struct exchange *exchange = conduit->exchange;
    if (conduit->assembling && !exchange->missing)
        end_assembly(conduit);
    if (!exchange->requested)
        return;
    list_append_once(&hub->requests, &conduit->request);
    if (hub->requests.next != &conduit->request ||
        (hub->assembling && hub->assembling + exchange->requested > ASSEMBLING_MAX))
        return;
    list_remove(&conduit->request);
    conduit->assembling = exchange->requested;
    hub->assembling += exchange->requested;
    exchange_clear_to_send(exchange);
    wake_next_request(hub);
}

/* ---- Sending ---- */

/* Whatever keeps a datagram from leaving counts as its loss. */
static void transmit(struct conduit *conduit, uint64_t number, const struct contents *contents)
{
    struct carrier *carrier = conduit->hub->carrier;
    uint8_t datagram[MTU_MOST];
    struct cursor cursor = cursor_over(datagram, sizeof datagram);
    packet_write(&cursor,
                 &(struct packet){.header = conduit_header(conduit, PACKET_SEALED), .number = number});
    contents_write(&cursor, contents);
    size_t length = sizeof datagram - cursor.left + TAG_BYTES;
    if (seal_close(&conduit->seal, number, datagram, length))
        carrier->calls->send(carrier, &conduit->track, datagram, length);
}

static void flush(struct conduit *conduit)
{
    struct exchange *exchange = conduit->exchange;
    nanos now = hub_now(conduit->hub);
    consider_request(conduit);
    struct contents contents;
    for (uint64_t number; (number = exchange_next(exchange, now, &contents));)
        transmit(conduit, number, &contents);
    conduit->connection.backlog = exchange->queued;
    conduit->connection.needs_process = exchange_is_busy(exchange);
    conduit_tend_at(conduit, exchange_has_ended(exchange) ? 0 : exchange_due(exchange));
}

static void send_message(struct connection *connection, struct blob *message)
{
    struct conduit *conduit = inside(connection);
    if (exchange_has_ended(conduit->exchange))
        return;
    exchange_send(conduit->exchange, message);
    flush(conduit);
}

/* ---- Receiving ---- */

void conduit_take(struct conduit *conduit, uint64_t number, uint8_t *datagram, size_t length)
{
    struct exchange *exchange = conduit->exchange;
    struct contents contents;
    if (!seal_open(&conduit->seal, number, datagram, length) ||
        !contents_read(datagram + SEALED_HEAD_BYTES, length - SEALED_HEAD_BYTES - TAG_BYTES, &contents))
        return;
    opening_free(&conduit->opening); /* the dialler has the whole answer */
    exchange_take(exchange, number, &contents, hub_now(conduit->hub));
    for (struct blob *message; (message = exchange_read(exchange));) {
        conduit->connection.received(conduit->connection.owner, message->bytes, message->length);
        blob_release(message);
    }
    if (exchange->unacknowledged >= DATAGRAMS_PER_RECEIPT)
        flush(conduit);
}

/* ---- Ending ---- */

static void destroy(struct connection *connection)
{
    struct conduit *conduit = inside(connection);
    struct exchange *exchange = conduit->exchange;
    if (exchange->error || !exchange_has_ended(exchange)) {
        struct contents contents;
        uint64_t number = exchange_abort(exchange, &contents);
        transmit(conduit, number, &contents);
    }
    list_remove(&conduit->request);
    end_assembly(conduit);
    list_remove(&connection->node);
    exchange_free(exchange);
    free(exchange);
    hub_forget(conduit);
}

static void close_connection(struct connection *connection)
{
    struct conduit *conduit = inside(connection);
    connection->closed = true;
    exchange_close(conduit->exchange);
    flush(conduit);
}

static void doubt(struct connection *connection)
{
    struct conduit *conduit = inside(connection);
    exchange_doubt(conduit->exchange, ECONNRESET, hub_now(conduit->hub));
    flush(conduit);
}

void conduit_tend(struct conduit *conduit)
{
    flush(conduit);
    if (!exchange_has_ended(conduit->exchange))
        return;
    timer_stop(&conduit->timer);
    if (conduit->connection.closed) {
        destroy(&conduit->connection);
    } else if (!conduit->told_of_end) {
        conduit->told_of_end = true;
        conduit->connection.ended(conduit->connection.owner, conduit->exchange->error);
    }
}

/* ---- Beginning ---- */

static const struct connection_calls calls = {send_message, close_connection, destroy, doubt, NULL};

void conduit_seal(struct socket *socket, const struct seal_keys *keys)
{
    struct conduit *conduit = CONTAINER_OF(socket, struct conduit, socket);
    conduit->has_keys = seal_init(&conduit->seal, keys, conduit->dialled);
}

/* The callee is slower to ask for a sign of life, so that one exchange serves both ends. */
struct connection *conduit_connection(struct socket *socket, struct list *all)
{
    struct conduit *conduit = CONTAINER_OF(socket, struct conduit, socket);
    conduit->exchange = conduit->has_keys ? malloc(sizeof *conduit->exchange) : NULL;
    if (!conduit->exchange) {
        socket->calls->close(socket);
        return NULL;
    }
    nanos patience = conduit->hub->timers->platform->patience;
    struct exchange_terms terms = {.mtu = conduit->opening.mtu,
                                   .message_max = CONTROL_MESSAGE_MAX,
                                   .idle = patience / 2 + (conduit->dialled ? 0 : patience / 16),
                                   .patience = patience};
    exchange_init(conduit->exchange, &terms, hub_now(conduit->hub));
    conduit->connection.calls = &calls;
    conduit->connection.key = socket->key;
    list_append(all, &conduit->connection.node);
    list_init(&conduit->request);
    prelude_answer(conduit); /* ahead of the first sealed datagram */
    flush(conduit);
    return &conduit->connection;
}
