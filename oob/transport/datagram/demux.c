#include "oob/transport/datagram/connection.h"

#include <errno.h>
#include <stdlib.h>

enum { DATAGRAMS_PER_TURN = 64 };

int demux_send(struct demux *demux, const struct datagram_path *path, const struct packet *packet,
               size_t length)
{
    uint8_t datagram[MTU_MOST];
    memset(datagram, 0, length);
    struct cursor cursor = cursor_over(datagram, sizeof datagram);
    packet_write(&cursor, packet);
    return demux->socket->calls->send(demux->socket, path, datagram,
                                      MAX(sizeof datagram - cursor.left, length));
}

/* ---- Datagram connections ---- */

static void tick(void *owner)
{
    struct datagram_conn *conn = owner;
    if (conn->reliable)
        datagram_conn_tick(conn);
    else
        datagram_handshake_tick(conn);
}

static struct datagram_conn *find(const struct demux *demux, uint64_t number, bool dialled)
{
    return map_get(&demux->by_name, map_key(number, dialled));
}

static int add(struct demux *demux, const struct datagram_path *path, uint64_t number, bool dialled,
               struct datagram_conn **added)
{
    struct datagram_socket *socket = demux->socket;
    struct datagram_conn *conn = map_put_new(&demux->by_name, map_key(number, dialled), sizeof *conn);
    int error = conn ? 0 : -ENOMEM;
    if (!error && socket->calls->hold)
        error = socket->calls->hold(socket, path);
    if (error) {
        map_remove(&demux->by_name, map_key(number, dialled));
        free(conn);
        return error;
    }
    *conn = (struct datagram_conn){.demux = demux, .number = number, .dialled = dialled, .path = *path};
    list_append(&demux->conns, &conn->node);
    list_init(&conn->scheduled);
    list_init(&conn->lingering);
    timer_init(&conn->timer, demux->timers, tick, conn);
    *added = conn;
    return 0;
}

void demux_forget(struct datagram_conn *conn)
{
    struct demux *demux = conn->demux;
    if (demux->socket->calls->release)
        demux->socket->calls->release(demux->socket, &conn->path);
    map_remove(&demux->by_name, map_key(conn->number, conn->dialled));
    list_remove(&conn->node);
    list_remove(&conn->scheduled);
    list_remove(&conn->lingering);
    timer_stop(&conn->timer);
    initial_free(&conn->initial);
    seal_free(&conn->seal);
    free(conn);
}

int demux_connect(struct demux *demux, const struct datagram_path *path, struct socket **socket)
{
    struct platform *platform = demux->timers->platform;
    struct datagram_conn *conn = NULL;
    uint64_t number = 0;
    int error = platform->calls->random(platform, &number, sizeof number);
    if (!error)
        error = add(demux, path, number, true, &conn);
    if (error)
        return error;
    datagram_handshake_begin(conn, demux->socket->mtu);
    *socket = &conn->socket;
    return 0;
}

/* ---- Datagrams for no connection. Each gets at most one answer, and never a larger. ---- */

static void send_reset(struct demux *demux, const struct datagram_path *path, const struct header *cause)
{
    demux_send(demux, path, &(struct packet){.header = {PACKET_RESET, !cause->from_dialler, cause->conn}}, 0);
}

static void send_cookie(struct demux *demux, const struct datagram_path *path, uint64_t number)
{
    struct packet packet = {.header = {PACKET_COOKIE, false, number},
                            .slice.mtu = (uint16_t)demux->socket->mtu};
    if (cookie_make(&demux->secret, path, number, demux_now(demux), packet.slice.cookie))
        demux_send(demux, path, &packet, 0);
}

/* Gives the connection that this packet begins, or NULL. */
static struct datagram_conn *meet(struct demux *demux, const struct datagram_path *from,
                                  const struct packet *packet)
{
    struct datagram_path path = *from;
    uint64_t number = packet->header.conn;
    enum call_decision decision =
        packet->slice.token ? CALL_REFUSE : demux->owner.decide(demux->owner.owner, &path);
    if (decision == CALL_REFUSE) {
        send_reset(demux, &path, &packet->header);
        return NULL;
    }
    if (!packet->slice.total ||
        !cookie_is_good(&demux->secret, &path, number, demux_now(demux), packet->slice.cookie)) {
        send_cookie(demux, &path, number);
        return NULL;
    }
    struct datagram_conn *conn = NULL;
    if (decision == CALL_DEFER || add(demux, &path, number, false, &conn))
        return NULL;
    datagram_handshake_begin(conn, MIN(demux->socket->mtu, packet->slice.mtu));
    demux->owner.called(demux->owner.owner, &conn->socket);
    return conn;
}

/* ---- Receiving ---- */

/* Neither a reset nor an error from the network proves anything, so one that has keys asks the peer first. */
static void take_error(struct datagram_conn *conn, int error)
{
    if (conn->reliable)
        reliable_doubt(conn->reliable, error, demux_now(conn->demux));
    else
        conn->error = error;
}

/* These two give the connection that needs a tick, or NULL. */
static struct datagram_conn *take_returned(struct demux *demux, const struct datagram *datagram)
{
    struct cursor cursor = cursor_over(datagram->bytes, datagram->length);
    struct header header;
    struct datagram_conn *conn =
        header_read(&cursor, &header) ? find(demux, header.conn, header.from_dialler) : NULL;
    if (conn && (!conn->reliable || datagram->error == ECONNREFUSED))
        take_error(conn, datagram->error);
    return conn;
}

static struct datagram_conn *take(struct demux *demux, const struct datagram *datagram)
{
    struct packet packet;
    if (!packet_read(datagram->bytes, datagram->length, &packet))
        return NULL;
    const struct header *header = &packet.header;
    struct datagram_conn *conn = find(demux, header->conn, !header->from_dialler);
    if (!conn && header->kind == PACKET_HANDSHAKE && header->from_dialler)
        conn = meet(demux, &datagram->path, &packet);
    else if (!conn && header->kind == PACKET_SEALED)
        send_reset(demux, &datagram->path, header);
    if (!conn)
        return NULL;

    if (header->kind == PACKET_RESET)
        take_error(conn, conn->dialled && !conn->initial.has_cookie ? ECONNREFUSED : ECONNRESET);
    else if (header->kind != PACKET_SEALED)
        datagram_handshake_take(conn, &packet, datagram->length);
    else if (conn->reliable)
        datagram_conn_take(conn, packet.number, datagram->bytes, datagram->length);
    return conn;
}

/* Connections get their tick after the whole turn, so that one acknowledgement answers several datagrams. */
static void on_ready(void *owner)
{
    struct demux *demux = owner;
    struct datagram datagram;
    for (int turn = 0; turn < DATAGRAMS_PER_TURN && demux->socket->calls->receive(demux->socket, &datagram);
         turn++) {
        struct datagram_conn *conn =
            datagram.error ? take_returned(demux, &datagram) : take(demux, &datagram);
        if (conn)
            list_append_once(&demux->scheduled, &conn->scheduled);
    }
    for (struct datagram_conn *conn; (conn = list_pop(&demux->scheduled, struct datagram_conn, scheduled));)
        tick(conn);
}

int demux_new(struct timers *timers, struct datagram_socket *socket, const struct demux_owner *owner,
              struct demux **demux)
{
    struct cookie_secret secret;
    int error = timers->platform->calls->random(timers->platform, &secret, sizeof secret);
    struct demux *made = error ? NULL : malloc(sizeof *made);
    if (!made) {
        socket->calls->close(socket);
        return error ? error : -ENOMEM;
    }
    *made = (struct demux){.timers = timers, .socket = socket, .owner = *owner, .secret = secret};
    list_init(&made->conns);
    list_init(&made->scheduled);
    list_init(&made->lingering);
    list_init(&made->requests);
    socket->ready = on_ready;
    socket->owner = made;
    *demux = made;
    return 0;
}

void demux_free(struct demux *demux)
{
    if (!demux)
        return;
    list_for_each (conn, &demux->conns, struct datagram_conn, node)
        demux_forget(conn);
    map_free(&demux->by_name);
    demux->socket->calls->close(demux->socket);
    free(demux);
}
