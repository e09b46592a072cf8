/* What the files that set up RDMA rails share. The context's lock guards it, except where a field says
 * otherwise. Only the connector's thread frees a peer or a path, so it may let go of the lock meanwhile. */
#pragma once

#include "dataplane/link/rdma/rdma.h"
#include "proto/rdma.pb-c.h"
#include "runtime/context.h"
#include "runtime/rdma/local_ports.h"

enum path_state {
    PATH_IDLE,    /* until it is due */
    PATH_OFFERED, /* the answer is sure to come, however late */
    PATH_PROBING, /* by the side that offered, until it is due */
    PATH_UP,
};

/* A pair of ports that is or was tried. */
struct rdma_path {
    struct list node;
    struct rdma_peer *peer;
    struct named_port local;
    struct named_port remote;
    enum path_state state;
    struct link *link; /* NULL while it is idle */
    uint64_t key_changes;
    nanos due;
    nanos pause;
    bool has_worked;
};

struct rdma_peer {
    struct connector *connector;
    struct endpoint *endpoint; /* NULL once that has ended */
    bool same_host;
    uint64_t told_of;  /* the version of the local ports that it knows */
    bool makes_offers; /* this side does */
    struct named_port *ports;
    size_t port_count;
    struct list paths;
    struct list inbox;
    nanos due;
    struct list in_waiting;
};

struct received_setup {
    struct list node;
    Rdma__Setup *setup;
    uint32_t key; /* of the rail that it came by */
    uint64_t key_changes;
};

enum warning { WARNING_RESOURCES, WARNING_PATHS, WARNING_COPYING };

struct connector {
    rh_context *rh;
    struct rdma_links links;
    struct map peers;
    struct list waiting; /* peers that are due some time */
    uint64_t nonce;
    uint64_t last_rail_id;
    uint64_t key_changes;
    unsigned warned;
    bool is_posted;
    bool fork_is_unsafe;
    bool has_forked;
    bool has_no_device;
    bool is_stopping;

    /* The thread's own. */
    struct event_thread thread;
    struct event *peer_timer;
    struct event *device_timer;
    struct event *device_events[RDMA_DEVICES_MAX];
    size_t devices_lost;
    struct local_ports ports;
    uint64_t ports_version;
};

/* ---- connector.c ---- */

/* Has the thread look at the peer soon. */
void connector_wake(struct rdma_peer *peer);
void connector_wake_all(struct connector *connector);

/* Each kind is logged once. */
void connector_warn(struct connector *connector, enum warning warning, const char *format, ...)
    PRINTF_LIKE(3, 4);

void connector_lock(struct connector *connector);

/* ---- device_watch.c ---- */

/* Opens the devices, and follows their ports from then on. It runs on the thread, without the lock. */
void device_watch_start(struct connector *connector);
void device_watch_free(struct connector *connector);

/* ---- paths.c ---- */

/* NULL if memory ran out. */
struct rdma_path *path_add(struct rdma_peer *peer, const struct named_port *local,
                           const struct named_port *remote);

/* The pair of ports to try now, or NULL. */
struct rdma_path *paths_choose(struct rdma_peer *peer, nanos now);

/* Its link is gone. */
void path_rest(struct rdma_path *path, nanos now);

/* Whether every pair of ports has been tried, and none has ever worked. */
bool paths_have_all_failed(const struct rdma_peer *peer);

/* ---- setup.c ---- */

/* Does what is due for the peer, and returns when there will be more. It may let go of the lock. */
nanos setup_review(struct rdma_peer *peer);

/* For any thread, since the peer starts to write as soon as its own end is proven. */
bool setup_attach_if_proven(struct rdma_path *path);

/* Closes what is not attached, and frees the paths. */
void setup_end(struct rdma_peer *peer);

/* ---- messages.c ---- */

/* NULL for one that is malformed, or if memory ran out. What it returns is complete, and within bounds. */
Rdma__Setup *setup_unpack(const uint8_t *bytes, size_t length);
struct named_port setup_port(const Rdma__Port *port);
struct rdma_link_terms setup_terms(const Rdma__End *end);

void setup_send_ports(struct rdma_peer *peer);
void setup_send_end(const struct rdma_path *path, const struct rdma_link_terms *terms, bool sealed);
void setup_send_refusal(struct rdma_peer *peer, uint64_t rail_id, const char *cause);
