/* Until it has keys, a datagram connection acts as a socket that is good for a handshake. */
#include "oob/transport/datagram/connection.h"

#include <errno.h>

#define LINGER SECOND /* for a dialler to fetch the rest of a refusal */

enum { TRIES_LEAST = 4, LINGERING_MAX = 256 };

static struct datagram_conn *inside(struct socket *socket)
{
    return CONTAINER_OF(socket, struct datagram_conn, socket);
}

static bool is_ready(const struct datagram_conn *conn)
{
    const struct initial *initial = &conn->initial;
    if (conn->closed || conn->reliable || !conn->watched)
        return false;
    return conn->error || (conn->watched & SOCKET_READABLE && initial_is_readable(initial)) ||
           (conn->watched & SOCKET_WRITABLE && (initial->has_cookie || !conn->dialled));
}

static void notify(struct datagram_conn *conn)
{
    while (is_ready(conn))
        conn->socket.ready(conn->socket.owner);
}

static void send_reset(struct datagram_conn *conn)
{
    demux_send(conn->demux, &conn->path, &(struct packet){.header = datagram_conn_header(conn, PACKET_RESET)},
               0);
}

/* ---- The callee ---- */

void datagram_handshake_answer(struct datagram_conn *conn)
{
    if (!conn->question)
        return;
    struct packet packet = {.header = datagram_conn_header(conn, PACKET_HANDSHAKE)};
    conn->owes = !initial_answer(&conn->initial, conn->question, &packet.slice);
    conn->question = 0;
    demux_send(conn->demux, &conn->path, &packet, 0);
}

/* A late copy of a first handshake packet can make new state under an old number. The token keeps the dialler
 * from going on with that, where its proof would seem to be of another key. */
static void take_question(struct datagram_conn *conn, const struct slice *slice, size_t length)
{
    if (slice->token && slice->token != conn->initial.token) {
        if (!conn->reliable)
            send_reset(conn);
        return;
    }
    conn->question = length;
    bool is_read = !conn->reliable && !conn->closed;
    initial_take_slice(&conn->initial, is_read ? slice : &(struct slice){.have = slice->have});
    notify(conn);
    datagram_handshake_answer(conn);
}

/* ---- The dialler ---- */

static void ask(struct datagram_conn *conn)
{
    struct initial *initial = &conn->initial;
    nanos now = demux_now(conn->demux);
    if (conn->error || now < initial->due)
        return;
    if (initial->tries >= TRIES_LEAST &&
        now - initial->asking_since >= conn->demux->timers->platform->stall_timeout) {
        conn->error = ETIMEDOUT;
        return;
    }
    struct packet packet = {.header = datagram_conn_header(conn, PACKET_HANDSHAKE)};
    size_t length = initial_ask(initial, now, &packet.slice);
    conn->error = -demux_send(conn->demux, &conn->path, &packet, length);
}

/* The owner hears at once, since the next datagram may need the keys that this one leads to. */
void datagram_handshake_take(struct datagram_conn *conn, const struct packet *packet, size_t length)
{
    if (!conn->dialled) {
        if (packet->header.kind == PACKET_HANDSHAKE)
            take_question(conn, &packet->slice, length);
    } else if (!conn->reliable) {
        if (packet->header.kind == PACKET_COOKIE)
            initial_take_cookie(&conn->initial, &packet->slice);
        else
            initial_take_answer(&conn->initial, &packet->slice);
        notify(conn);
    }
}

/* Its owner no longer counts it, so it has a limit and a deadline of its own. */
static void linger(struct datagram_conn *conn)
{
    struct demux *demux = conn->demux;
    list_append_once(&demux->lingering, &conn->lingering);
    if (conn->owes && !conn->error && demux_now(demux) < conn->lingers_until &&
        list_length(&demux->lingering) <= LINGERING_MAX)
        datagram_conn_next_tick(conn, conn->lingers_until);
    else
        demux_forget(conn);
}

void datagram_handshake_tick(struct datagram_conn *conn)
{
    if (conn->closed) {
        linger(conn);
        return;
    }
    if (conn->dialled)
        ask(conn);
    notify(conn);
    if (conn->dialled && !conn->closed && !conn->reliable && !conn->error)
        datagram_conn_next_tick(conn, conn->initial.due);
}

/* ---- As a socket ---- */

static int watch(struct socket *socket, unsigned events)
{
    struct datagram_conn *conn = inside(socket);
    conn->watched = events;
    if (is_ready(conn))
        timer_soon(&conn->timer);
    return 0;
}

static ssize_t read_bytes(struct socket *socket, void *bytes, size_t capacity)
{
    struct datagram_conn *conn = inside(socket);
    ssize_t moved = initial_read(&conn->initial, bytes, capacity);
    return moved < 0 && conn->error ? -conn->error : moved;
}

static ssize_t write_bytes(struct socket *socket, const struct iovec *chunks, size_t count)
{
    struct datagram_conn *conn = inside(socket);
    if (conn->error)
        return -conn->error;
    ssize_t total = 0;
    for (size_t i = 0; i < count; i++) {
        ssize_t moved = initial_write(&conn->initial, chunks[i].iov_base, chunks[i].iov_len);
        if (moved < 0)
            return moved;
        total += moved;
    }
    if (conn->dialled)
        timer_soon(&conn->timer);
    return total;
}

static void close_socket(struct socket *socket)
{
    struct datagram_conn *conn = inside(socket);
    if (conn->dialled && conn->initial.sent.length)
        send_reset(conn);
    conn->closed = true;
    conn->lingers_until = demux_now(conn->demux) + LINGER;
    timer_soon(&conn->timer);
}

static const struct socket_calls calls = {watch, read_bytes, write_bytes, close_socket};

void datagram_handshake_begin(struct datagram_conn *conn, size_t mtu)
{
    conn->socket = (struct socket){.local = conn->path.local, .remote = conn->path.remote, .calls = &calls};
    initial_init(&conn->initial, mtu, conn->dialled ? 0 : conn->demux->last_token++ % UINT32_MAX + 1);
    if (conn->dialled)
        timer_soon(&conn->timer);
}
