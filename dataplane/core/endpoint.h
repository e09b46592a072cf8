/* All that is kept for one peer, from its first use to the end of the session. An endpoint belongs to the
 * data plane, and outlives its end to tell of it. */
#pragma once

#include "dataplane/rail/rail.h"

enum endpoint_state {
    ENDPOINT_OPEN,
    ENDPOINT_DRAINING, /* leaving: says nothing new, and waits for acknowledgements */
    ENDPOINT_CLOSING,  /* leaving: has said goodbye */
    ENDPOINT_ENDING,   /* has its final status; dataplane_run_deferred() ends it */
    ENDPOINT_ENDED,
};

struct final_status {
    rh_status status;
    char *message; /* NULL if memory ran out */
};

struct endpoint {
    struct dataplane *dp;
    rh_peer peer;
    enum endpoint_state state;

    struct rail_set rails;
    struct tag_peer tag;
    struct rma_peer rma;
    struct team_peer team;

    size_t kept;           /* bytes of frames, against data.replay_budget */
    size_t answers;        /* of those, roughly how many the peer has asked for */
    struct list flushable; /* requests that a flush waits for, and the flushes, in the order started */
    struct list moving;    /* all others but posted receives */
    struct unreported unreported;

    struct {
        bool heard; /* since the last tick */
        bool pinged;
        bool unresponsive;
        nanos heard_at;
        nanos waiting_since; /* for an answer; 0 if not */
        nanos pending_since; /* when operations were first seen pending; 0 if none are */
        nanos waited_since;  /* these two are of the latest run of waits for this peer in particular */
        nanos waited_at;
        nanos closing_since;
    } health;

    struct list in_all;
    struct list in_replaced;
    struct list in_scheduled;
    struct list in_ticking;

    struct final_status final_status;
    bool final_status_is_ours;
    rh_counters counters; /* without the traffic of rails that are still open */
    char *name;
};

/* The endpoint, made on first use, in any state; NULL with a status if there is none to be had. */
struct endpoint *endpoint_for(struct dataplane *dp, rh_peer peer, rh_status *status);

/* The same, but only while operations can start. */
struct endpoint *endpoint_open_for(struct dataplane *dp, rh_peer peer, rh_status *status);

struct endpoint *endpoint_find(const struct dataplane *dp, rh_peer peer);

/* For a peer that has no endpoint; NULL while it may get one. */
const struct final_status *endpoint_final_status_of_unused(const struct dataplane *dp, rh_peer peer);
void endpoint_free(struct endpoint *endpoint);

/* Records the final status, unless there is one. It is `ours` if the control plane has yet to hear of it. */
void endpoint_decide(struct endpoint *endpoint, const rh_error *why, bool ours);

/* Gives the endpoint its final status, unless it has one. The message follows the peer's name. */
void endpoint_fail(struct endpoint *endpoint, rh_status status, const char *format, ...)
    PRINTF_LIKE(3, 4) COLD;
void endpoint_fail_no_memory(struct endpoint *endpoint) COLD;

/* Fails a peer that broke the protocol, and returns false. */
bool endpoint_reject(struct endpoint *endpoint, const char *what) COLD;

const char *endpoint_name(const struct endpoint *endpoint);
size_t endpoint_working_rails(const struct endpoint *endpoint);

/* Pool memory that counts against data.replay_budget. */
void *endpoint_keep(struct endpoint *endpoint, size_t size);
void endpoint_unkeep(struct endpoint *endpoint, void *memory, size_t size);

/* The same count, for memory from elsewhere. */
void endpoint_charge(struct endpoint *endpoint, size_t bytes);
void endpoint_refund(struct endpoint *endpoint, size_t bytes);

bool endpoint_is_within_budget(const struct endpoint *endpoint);

/* Puts it on the list that dataplane_tick() visits. */
void endpoint_arm_timer(struct endpoint *endpoint);

static inline void endpoint_schedule(struct endpoint *endpoint)
{
    list_append_once(&endpoint->dp->scheduled, &endpoint->in_scheduled);
}

static inline enum path_priority rail_priority(const struct rail *rail)
{
    if (rail->endpoint->rails.pinned)
        return rail->id == rail->endpoint->rails.pinned ? PATH_PREFERRED : PATH_STANDBY;
    if (rail->endpoint->rails.rdma_count && !rail_id_is_rdma(rail->id) && !rail->link->path.shares_memory)
        return PATH_STANDBY;
    return rail->link->path.priority;
}

static inline bool endpoint_is_self(const struct endpoint *endpoint)
{
    return endpoint->peer == endpoint->dp->self;
}

/* By the application, which then expects no delivery. */
static inline bool endpoint_was_given_up(const struct endpoint *endpoint)
{
    return endpoint->final_status.status == RH_PEER_ABORTED && endpoint->final_status_is_ours;
}

static inline bool endpoint_is_over(const struct endpoint *endpoint)
{
    return endpoint->state >= ENDPOINT_ENDING;
}
