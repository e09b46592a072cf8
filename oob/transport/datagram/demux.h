/* A demultiplexer runs control connections to any number of peers through one datagram socket. Each goes
 * through the same two stages as a TCP connection: first it is a `struct socket` that carries the handshake,
 * and once it has keys a `struct connection`. So the code that dials, admits and routes is the same for every
 * transport.
 *
 * It lives on the platform's thread, and touches the world only through the datagram socket and the
 * timers. */
#pragma once

#include "oob/transport/connection.h"
#include "oob/transport/datagram/seal.h"
#include "oob/transport/datagram_socket.h"

struct demux;

enum call_decision { CALL_ACCEPT, CALL_DEFER, CALL_REFUSE };

struct demux_owner {
    /* Whether a call on this path may come in. It may change the device by which answers leave. */
    enum call_decision (*decide)(void *owner, struct datagram_path *path);

    /* Takes over the socket of a caller that has shown its return address to be true. */
    void (*called)(void *owner, struct socket *socket);

    void *owner;
};

/* Takes over the datagram socket, whatever the outcome. Returns 0 or a negated errno. */
int demux_new(struct timers *timers, struct datagram_socket *socket, const struct demux_owner *owner,
              struct demux **demux);

/* After every socket has been closed, and every connection destroyed. Does nothing for NULL. */
void demux_free(struct demux *demux);

/* Like the platform's connect(). */
int demux_connect(struct demux *demux, const struct datagram_path *path, struct socket **socket);

/* For a socket from here whose handshake has ended: the first gives it its keys, and the second takes it
 * over. That closes it and gives NULL if either ran out of memory. */
void datagram_conn_seal(struct socket *socket, const struct seal_keys *keys);
struct connection *datagram_conn_connection(struct socket *socket, struct list *all);
