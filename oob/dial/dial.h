/* A dial gets and keeps connections to one peer for one purpose: one for control, or a rail on every distinct
 * path. It races its candidates, retries them for as long as it is wanted, and settles with the peer's own
 * dial which connections there shall be. */
#pragma once

#include "oob/peer/peer.h"

/* A path, as the devices at its two ends. Addresses do not matter, so aliases of one wire are one path. */
struct device_pair {
    uint32_t local; /* 0 while unknown, as is `remote` */
    uint32_t remote;
    enum path_priority priority;
};

/* Both ends of the path through shared memory. */
static const uint32_t DEVICE_SHM = UINT32_MAX;

/* The record of a connection that is open, whichever side dialled it. */
struct established {
    struct list node;
    uint64_t id;
    struct device_pair devices;
    nanos since;
    struct address local; /* if it is known */
};

struct dial {
    struct peer *peer;
    Wire__Purpose purpose;
    bool wanted;
    bool outdated;          /* the candidates were listed before the addresses last changed */
    struct list candidates; /* only while wanted */
    struct list established;
    struct list stalls; /* see stall.h */
    uint64_t seen;      /* the latest id accepted from the peer */
    nanos heard;        /* when the peer's host last gave a sign of life */
    nanos bare_since;   /* when it last came to need a connection */
    bool discovered;    /* the peer has said whether it has a queue pair */
    nanos next_start;   /* staggers the race */
    nanos next_listing; /* of other sources for an address */
    struct list queued; /* while it waits for a slot */
    struct timer timer;
};

void dialling_init(struct oob *oob);
void dialling_free(struct oob *oob);

/* Gives up one attempt, to free its descriptor. */
void dialling_shed(struct oob *oob);

void dial_init(struct dial *dial, struct peer *peer, Wire__Purpose purpose);
void dial_want(struct dial *dial, bool wanted);

/* Ends every attempt at once, and forgets the connections. */
void dial_stop(struct dial *dial);

/* These list the candidates again: at once, or as soon as no attempt is committed. */
void dial_start_over(struct dial *dial);
void dial_outdate(struct dial *dial);

/* The connection has closed; an unknown id is passed over. */
void dial_forget(struct dial *dial, uint64_t id);

/* The tie-break: whether the peer may have the connection that it asks for. If so, it now counts as
 * established. */
bool dial_admit(struct dial *dial, const Wire__Hello *hello, struct device_pair devices);

/* ---- For the attempts ---- */

bool dial_has_room(const struct dial *dial, struct device_pair devices, uint32_t streams);
uint64_t dial_new_id(struct dial *dial);
void dial_establish(struct dial *dial, uint64_t id, struct device_pair devices);

/* Gives the socket of an established connection to whoever it is for. */
void dial_deliver(struct dial *dial, uint64_t id, struct device_pair devices, struct socket *socket);

/* ---- What the attempts show ---- */

/* The peer's host holds a connection open, be the process answering or not. */
bool dial_finds_host(const struct dial *dial);

/* Its host answers that no such process is there. */
bool dial_proves_death(const struct dial *dial);

/* The same, and its Unix socket is gone too. No filter can feign that, so it needs no time to settle. */
bool dial_proves_local_death(const struct dial *dial);

/* Every address leads to something that will never let this process in; gives the status for that. */
rh_status dial_refusal(const struct dial *dial);

/* Appends a line for each address. */
void dial_explain(const struct dial *dial, rh_error *why);
