/* What all of a process's dials share, and what they need from the layers above. */
#pragma once

#include "oob/dial/candidate.h"
#include "oob/dial/control.h"
#include "oob/dial/mtu.h"
#include "oob/dial/proxy.h"
#include "oob/dial/stall.h"
#include "oob/dial/transport_order.h"
#include "oob/peer/state.h"
#include "oob/transport/datagram/demux.h"

enum { ESTABLISHED_MAX = 256 };

struct dial_hooks {
    /* The result points into `established_ids` and the control plane. */
    Wire__Hello (*make_hello)(struct dial *dial, uint64_t id, struct device_pair devices,
                              uint64_t established_ids[ESTABLISHED_MAX]);

    /* Whether the peer was met anew while this answer was on its way. */
    bool (*is_outdated)(const struct peer *peer, const Wire__Answer *answer);

    /* The answer was an acceptance; a lasting refusal; or the name of a peer that was given by address. */
    void (*accepted)(struct peer *peer, const Wire__Answer *answer);
    void (*refused)(struct dial *dial, const Wire__Answer *answer);
    void (*named)(struct peer *peer, const Wire__Answer *answer);

    /* These two take over the socket. */
    void (*rail_connected)(struct peer *peer, uint64_t id, struct device_pair devices, struct socket *socket);
    void (*socket_connected)(struct peer *peer, struct socket *socket, bool dialled);

    void (*short_of_descriptors)(struct oob *oob);

    /* As in dynamic/relay.h. */
    struct circuit *(*relay_call)(struct candidate *candidate, const Wire__Hello *hello);
    struct connection *(*relay_open)(struct circuit *circuit);
    void (*relay_abandon)(struct circuit *circuit);

    /* Events of a peer's control connection. */
    void (*attempt_ended)(struct peer *peer);
    void (*connected)(struct peer *peer);
    void (*received)(struct peer *peer, const Wire__Message *message);
    void (*hung_up)(struct peer *peer);
    void (*disconnected)(struct peer *peer, nanos silence);
};

/* The transports besides TCP, which listen/datagrams.c opens. */
struct datagrams {
    struct demux *udp; /* each may be NULL */
    struct demux *ud;
    struct ib_address ib; /* the queue pair's */
    unsigned transports;  /* a bit for each that this process takes, TCP too */
};

struct dialling {
    const struct dial_hooks *hooks;
    size_t slots; /* attempts that may still begin */
    struct list queue;
    uint64_t last_id;
    bool met_proxy;        /* one of them has gone through one */
    bool shares_memory;    /* this process takes calls for rails through shared memory */
    struct list path_mtus; /* of the paths that need smaller segments */
    bool warned_of_mtu;
    struct datagrams datagrams;
};
