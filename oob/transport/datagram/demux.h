/* Control connections to any number of peers through one carrier. Each is a conduit, which goes through the
 * same two stages as a TCP connection: first it is a `struct socket` that carries the handshake, and once it
 * has keys a `struct connection`. So the code that dials, admits and routes is the same for every transport.
 *
 * It lives on the platform's thread, and touches the world only through the carrier and the timers. */
#pragma once

#include "oob/transport/connection.h"
#include "oob/transport/datagram/seal.h"
#include "oob/transport/datagram_socket.h"

struct hub;

enum welcome { WELCOME_NOW, WELCOME_LATER, WELCOME_NEVER };

struct hub_owner {
    /* Whether a call on this track may come in. It may change the device by which answers leave. */
    enum welcome (*welcome)(void *owner, struct track *track);

    /* Takes over the socket of a caller that has shown its return address to be true. */
    void (*called)(void *owner, struct socket *socket);

    void *owner;
};

/* Takes over the carrier, whatever the outcome. Returns 0 or a negated errno. */
int hub_new(struct timers *timers, struct carrier *carrier, const struct hub_owner *owner, struct hub **hub);

/* After every socket has been closed, and every connection destroyed. Does nothing for NULL. */
void hub_free(struct hub *hub);

/* Like the platform's connect(). */
int hub_connect(struct hub *hub, const struct track *track, struct socket **socket);

/* For a hub's socket whose handshake has ended: the first gives it its keys, and the second takes it over.
 * That closes it and gives NULL if either ran out of memory. */
void conduit_seal(struct socket *socket, const struct seal_keys *keys);
struct connection *conduit_connection(struct socket *socket, struct list *all);
