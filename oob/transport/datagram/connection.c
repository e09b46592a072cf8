/* Once it has keys, a datagram connection carries control messages, using reliable.h and seal.h. */
#include "oob/transport/datagram/connection.h"

#include <errno.h>
#include <stdlib.h>

enum {
    ASSEMBLING_MAX = 32 * 1024 * 1024, /* in one demux; a larger message comes alone */
    DATAGRAMS_PER_ACK = 4, /* at most, so that one lost acknowledgement does not stall a whole window */
};

static struct datagram_conn *inside(struct connection *connection)
{
    return CONTAINER_OF(connection, struct datagram_conn, connection);
}

/* ---- Clearing large messages to come, in the order of their requests ---- */

static void wake_next_request(struct demux *demux)
{
    struct datagram_conn *next = list_first(&demux->requests, struct datagram_conn, request);
    if (next)
        timer_soon(&next->timer);
}

static void end_assembly(struct datagram_conn *conn)
{
    conn->demux->assembling -= conn->assembling;
    conn->assembling = 0;
    wake_next_request(conn->demux);
}

static void consider_request(struct datagram_conn *conn)
{
    struct demux *demux = conn->demux;
    struct reliable *reliable = conn->reliable;
    if (conn->assembling && !reliable->missing)
        end_assembly(conn);
    if (!reliable->requested)
        return;
    list_append_once(&demux->requests, &conn->request);
    if (demux->requests.next != &conn->request ||
        (demux->assembling && demux->assembling + reliable->requested > ASSEMBLING_MAX))
        return;
    list_remove(&conn->request);
    conn->assembling = reliable->requested;
    demux->assembling += reliable->requested;
    reliable_clear_to_send(reliable);
    wake_next_request(demux);
}

/* ---- Sending ---- */

/* Whatever keeps a datagram from leaving counts as its loss. */
static void transmit(struct datagram_conn *conn, uint64_t number, const struct contents *contents)
{
    struct datagram_socket *socket = conn->demux->socket;
    uint8_t datagram[MTU_MOST];
    struct cursor cursor = cursor_over(datagram, sizeof datagram);
    packet_write(&cursor,
                 &(struct packet){.header = datagram_conn_header(conn, PACKET_SEALED), .number = number});
    contents_write(&cursor, contents);
    size_t length = sizeof datagram - cursor.left + TAG_BYTES;
    if (seal_close(&conn->seal, number, datagram, length))
        socket->calls->send(socket, &conn->path, datagram, length);
}

static void flush(struct datagram_conn *conn)
{
    struct reliable *reliable = conn->reliable;
    nanos now = demux_now(conn->demux);
    consider_request(conn);
    struct contents contents;
    for (uint64_t number; (number = reliable_next(reliable, now, &contents));)
        transmit(conn, number, &contents);
    conn->connection.backlog = reliable->queued;
    conn->connection.needs_process = reliable_is_busy(reliable);
    datagram_conn_next_tick(conn, reliable_has_ended(reliable) ? 0 : reliable_due(reliable));
}

static void send_message(struct connection *connection, struct blob *message)
{
    struct datagram_conn *conn = inside(connection);
    if (reliable_has_ended(conn->reliable))
        return;
    reliable_send(conn->reliable, message);
    flush(conn);
}

/* ---- Receiving ---- */

void datagram_conn_take(struct datagram_conn *conn, uint64_t number, uint8_t *datagram, size_t length)
{
    struct reliable *reliable = conn->reliable;
    struct contents contents;
    if (!seal_open(&conn->seal, number, datagram, length) ||
        !contents_read(datagram + SEALED_HEAD_BYTES, length - SEALED_HEAD_BYTES - TAG_BYTES, &contents))
        return;
    initial_free(&conn->initial); /* the dialler has the whole answer */
    reliable_take(reliable, number, &contents, demux_now(conn->demux));
    for (struct blob *message; (message = reliable_read(reliable));) {
        conn->connection.received(conn->connection.owner, message->bytes, message->length);
        blob_release(message);
    }
    if (reliable->unacknowledged >= DATAGRAMS_PER_ACK)
        flush(conn);
}

/* ---- Ending ---- */

static void destroy(struct connection *connection)
{
    struct datagram_conn *conn = inside(connection);
    struct reliable *reliable = conn->reliable;
    if (reliable->error || !reliable_has_ended(reliable)) {
        struct contents contents;
        uint64_t number = reliable_abort(reliable, &contents);
        transmit(conn, number, &contents);
    }
    list_remove(&conn->request);
    end_assembly(conn);
    list_remove(&connection->node);
    reliable_free(reliable);
    free(reliable);
    demux_forget(conn);
}

static void close_connection(struct connection *connection)
{
    struct datagram_conn *conn = inside(connection);
    connection->closed = true;
    reliable_close(conn->reliable);
    flush(conn);
}

static void doubt(struct connection *connection)
{
    struct datagram_conn *conn = inside(connection);
    reliable_doubt(conn->reliable, ECONNRESET, demux_now(conn->demux));
    flush(conn);
}

void datagram_conn_tick(struct datagram_conn *conn)
{
    flush(conn);
    if (!reliable_has_ended(conn->reliable))
        return;
    timer_stop(&conn->timer);
    if (conn->connection.closed) {
        destroy(&conn->connection);
    } else if (!conn->told_of_end) {
        conn->told_of_end = true;
        conn->connection.ended(conn->connection.owner, conn->reliable->error);
    }
}

/* ---- Beginning ---- */

static const struct connection_calls calls = {send_message, close_connection, destroy, doubt, NULL};

void datagram_conn_seal(struct socket *socket, const struct seal_keys *keys)
{
    struct datagram_conn *conn = CONTAINER_OF(socket, struct datagram_conn, socket);
    conn->has_keys = seal_init(&conn->seal, keys, conn->dialled);
}

/* The callee is slower to ask for a sign of life, so that one exchange serves both ends. */
struct connection *datagram_conn_connection(struct socket *socket, struct list *all)
{
    struct datagram_conn *conn = CONTAINER_OF(socket, struct datagram_conn, socket);
    conn->reliable = conn->has_keys ? malloc(sizeof *conn->reliable) : NULL;
    if (!conn->reliable) {
        socket->calls->close(socket);
        return NULL;
    }
    nanos stall_timeout = conn->demux->timers->platform->stall_timeout;
    struct reliable_terms terms = {.mtu = conn->initial.mtu,
                                   .message_max = CONTROL_MESSAGE_MAX,
                                   .idle = stall_timeout / 2 + (conn->dialled ? 0 : stall_timeout / 16),
                                   .stall_timeout = stall_timeout};
    reliable_init(conn->reliable, &terms, demux_now(conn->demux));
    conn->connection.calls = &calls;
    conn->connection.key = socket->key;
    list_append(all, &conn->connection.node);
    list_init(&conn->request);
    datagram_handshake_answer(conn); /* ahead of the first sealed datagram */
    flush(conn);
    return &conn->connection;
}
