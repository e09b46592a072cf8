/* This is private to three files. demux.c finds the connection that a datagram is for, handshake.c makes that
 * a `struct socket` until it has keys, and connection.c makes it a `struct connection` afterwards. */
#pragma once

#include "oob/core/map_entry.h"
#include "oob/transport/datagram/cookie.h"
#include "oob/transport/datagram/demux.h"
#include "oob/transport/datagram/initial.h"
#include "oob/transport/datagram/reliable.h"

struct demux {
    struct timers *timers;
    struct datagram_socket *socket;
    struct demux_owner owner;
    struct cookie_secret secret;
    uint32_t last_token;

    struct map by_name; /* a connection's number, and whether this end dialled it */
    struct list conns;
    struct list scheduled; /* by the datagrams at hand */
    struct list lingering; /* closed, but still owing the rest of a refusal */

    size_t assembling;    /* bytes of the large messages that are cleared to come */
    struct list requests; /* connections that wait for that to shrink */
};

struct datagram_conn {
    struct list node;
    struct list scheduled;
    struct demux *demux;
    uint64_t number;
    bool dialled;
    struct datagram_path path;
    struct timer timer;

    struct socket socket;
    struct initial initial;
    unsigned watched;
    int error;
    size_t question; /* the length of one that has yet to be answered, or 0 */
    struct list lingering;
    nanos lingers_until;
    bool closed; /* by its owner, while it was a socket */
    bool owes;   /* the last answer did not hold all that the dialler lacks */

    bool has_keys;
    struct seal seal;
    struct reliable *reliable; /* NULL while it is a socket */
    struct connection connection;
    bool told_of_end;
    struct list request;
    size_t assembling;
};

/* Datagram connections keep the platform's time, as the kernel's connections do. */
static inline nanos demux_now(const struct demux *demux)
{
    return demux->timers->platform->calls->now(demux->timers->platform);
}

static inline void datagram_conn_next_tick(struct datagram_conn *conn, nanos due)
{
    timer_set(&conn->timer, timers_convert(conn->demux->timers, due));
}

static inline struct header datagram_conn_header(const struct datagram_conn *conn, enum packet_kind kind)
{
    return (struct header){kind, conn->dialled, conn->number};
}

/* ---- demux.c ---- */

/* One that has no seal, padded to at least `length`. Returns 0 or a negated errno. */
int demux_send(struct demux *demux, const struct datagram_path *path, const struct packet *packet,
               size_t length);

void demux_forget(struct datagram_conn *conn);

/* ---- handshake.c and connection.c. A tick calls the owner back, and may free the connection. ---- */

void datagram_handshake_begin(struct datagram_conn *conn, size_t mtu);
void datagram_handshake_take(struct datagram_conn *conn, const struct packet *packet, size_t length);
void datagram_handshake_answer(struct datagram_conn *conn);
void datagram_handshake_tick(struct datagram_conn *conn);

void datagram_conn_take(struct datagram_conn *conn, uint64_t number, uint8_t *datagram, size_t length);
void datagram_conn_tick(struct datagram_conn *conn);
