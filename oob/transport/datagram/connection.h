/* The inside of a hub and its conduits, for the three files that make them up: demux.c finds the conduit that
 * a datagram is for, handshake.c is a conduit as a socket, and connection.c is a conduit as a connection. */
#pragma once

#include "base/containers/map.h"
#include "oob/transport/datagram/cookie.h"
#include "oob/transport/datagram/demux.h"
#include "oob/transport/datagram/initial.h"
#include "oob/transport/datagram/reliable.h"

struct hub {
    struct timers *timers;
    struct carrier *carrier;
    struct hub_owner owner;
    struct cookie_secret secret;
    uint32_t last_token;

    struct map by_name; /* a conduit's number, and whether this end dialled it */
    struct list conduits;
    struct list stirred;   /* by the datagrams at hand */
    struct list lingering; /* closed, but still owing the rest of a refusal */

    size_t assembling;    /* bytes of the large messages that are cleared to come */
    struct list requests; /* conduits that wait for that to shrink */
};

struct conduit {
    struct list node;
    struct list stirred;
    struct hub *hub;
    uint64_t number;
    bool dialled;
    struct track track;
    struct timer timer;

    struct socket socket;
    struct opening opening;
    unsigned watched;
    int error;
    size_t question; /* the length of one that has yet to be answered, or 0 */
    struct list lingering;
    nanos lingers_until;
    bool closed; /* by its owner, while it was a socket */
    bool owes;   /* the last answer did not hold all that the dialler lacks */

    bool has_keys;
    struct seal seal;
    struct exchange *exchange; /* NULL while it is a socket */
    struct connection connection;
    bool told_of_end;
    struct list request;
    size_t assembling;
};

/* Conduits keep the platform's time, as the kernel's connections do. */
static inline nanos hub_now(const struct hub *hub)
{
    return hub->timers->platform->calls->now(hub->timers->platform);
}

static inline void conduit_tend_at(struct conduit *conduit, nanos due)
{
    timer_set(&conduit->timer, timers_convert(conduit->hub->timers, due));
}

static inline struct header conduit_header(const struct conduit *conduit, enum packet_kind kind)
{
    return (struct header){kind, conduit->dialled, conduit->number};
}

/* ---- demux.c ---- */

/* One that has no seal, padded to at least `length`. Returns 0 or a negated errno. */
int hub_send(struct hub *hub, const struct track *track, const struct packet *packet, size_t length);

void hub_forget(struct conduit *conduit);

/* ---- handshake.c and connection.c. Tending calls the owner back, and may free the conduit. ---- */

void prelude_begin(struct conduit *conduit, size_t mtu);
void prelude_take(struct conduit *conduit, const struct packet *packet, size_t length);
void prelude_answer(struct conduit *conduit);
void prelude_tend(struct conduit *conduit);

void conduit_take(struct conduit *conduit, uint64_t number, uint8_t *datagram, size_t length);
void conduit_tend(struct conduit *conduit);
