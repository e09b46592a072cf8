/* All that is kept for one peer, from its first use to the end of the association. An endpoint belongs to
 * the data plane, and outlives its end to tell of it. */
#pragma once

#include "dataplane/core/unreported.h"
#include "dataplane/rail/rail.h"
#include "dataplane/tag/credit.h"

enum endpoint_state {
    ENDPOINT_OPEN,
    ENDPOINT_DRAINING, /* leaving: says nothing new, and waits for acknowledgements */
    ENDPOINT_PARTING,  /* leaving: has said goodbye */
    ENDPOINT_DOOMED,   /* has its verdict; the next settling ends it */
    ENDPOINT_ENDED,
};

/* Puts, gets and atomics under way with one peer; the next is told "busy". */
enum { ACCESSES_AHEAD = 16384 };

struct verdict {
    rh_status status;
    char *message; /* NULL if memory ran out */
};

struct endpoint {
    struct dataplane *dp;
    rh_peer peer;
    enum endpoint_state state;

    /* Going out. */
    struct rail *lead;
    uint32_t next_sent;
    bool hurried;
    bool unflushed;      /* frames were sent that only a flush can confirm */
    size_t kept;         /* bytes */
    size_t answers;      /* of those, roughly how many the peer has asked for */
    struct list backlog; /* sends that wait for credit, and what is behind them */
    struct list parked;  /* ordered segments without a lead */
    struct list resend;  /* bulk segments from closed rails */
    struct list bulk;    /* requests with bytes for stripe() */
    struct {
        uint64_t round;
        size_t frames;
        size_t bytes; /* held back */
    } burst;
    struct credit credit;

    /* Coming in. */
    uint32_t next_taken;
    bool landing_ordered;
    bool last_put_refused;
    enum refusal quiet_refusal;  /* the first of an access without an id, since a flush was last answered */
    struct request *interrupted; /* a receive that was matched when its rail failed */
    struct list announced;       /* arrivals whose sender waits for a clear-to-send */
    struct list handled;         /* arrivals for handlers */
    size_t arrivals;             /* that point to it */
    size_t announcements;
    size_t unmatched;
    size_t pulling;

    /* Requests. */
    struct list posted;
    struct list flushable; /* what a flush waits for, and the flushes, in the order started */
    struct list moving;    /* all others */
    size_t sends_ahead;    /* in the backlog or announced */
    size_t accesses;
    size_t serves;
    size_t flushes_in_backlog;
    bool notified_late; /* a put's notification was queued after a flush that covers it may have been */
    bool lost_data;     /* it ended without all that was sent, so every flush fails */
    struct unreported unreported;

    struct list rails;
    uint64_t pinned; /* the id of the rail to use while it works, or 0 */
    bool wants_rails;
    bool ever_connected;
    uint64_t refused_until[2]; /* rail ids, by the side that chose them */

    struct {
        bool heard; /* since the last tick */
        bool pinged;
        bool unresponsive;
        nanos heard_at;
        nanos waiting_since; /* for an answer; 0 if not */
        nanos pending_since; /* when operations were first seen pending; 0 if none are */
        nanos waited_since;  /* these two are of the latest run of waits for this peer in particular */
        nanos waited_at;
        nanos parted_at;
    } health;

    /* The oldest segment that a failed rail has left, until it has been delivered. */
    struct {
        const struct segment *segment;
        nanos since;
        nanos resent_at;
        nanos resent_for; /* the time for which rails have been made, and have not delivered it */
    } stuck;

    struct list in_all;
    struct list in_former;
    struct list in_stirred;
    struct list in_held;
    struct list in_lively;
    struct list in_handling;
    struct list in_dry;

    struct verdict verdict;
    bool verdict_is_ours;
    rh_counters counters; /* without the traffic of rails that are still open */
    char *name;
};

/* The endpoint, made on first use, in any state; NULL with a status if there is none to be had. */
struct endpoint *endpoint_for(struct dataplane *dp, rh_peer peer, rh_status *status);

/* The same, but only while operations can start. */
struct endpoint *endpoint_open_for(struct dataplane *dp, rh_peer peer, rh_status *status);

/* The same, but only if it exists; it gives no cause. */
struct endpoint *endpoint_in_use(struct dataplane *dp, rh_peer peer);

struct endpoint *endpoint_find(const struct dataplane *dp, rh_peer peer);

/* For a peer that has no endpoint; NULL while it may get one. */
const struct verdict *endpoint_verdict_of_unused(const struct dataplane *dp, rh_peer peer);
void endpoint_free(struct endpoint *endpoint);

/* Does what a stirred endpoint has waiting. */
void endpoint_tend(struct endpoint *endpoint);

/* Gives the endpoint its verdict, unless it has one. The message follows the peer's name. */
void endpoint_doom(struct endpoint *endpoint, rh_status status, const char *format, ...)
    PRINTF_LIKE(3, 4) COLD;
void endpoint_doom_no_memory(struct endpoint *endpoint) COLD;

/* Dooms a peer that broke the protocol, and returns false. */
bool endpoint_reject(struct endpoint *endpoint, const char *what) COLD;

const char *endpoint_name(const struct endpoint *endpoint);
size_t endpoint_working_rails(const struct endpoint *endpoint);
void endpoint_want_rails(struct endpoint *endpoint, nanos since);

/* Whether frames wait for a rail or an acknowledgement. */
bool endpoint_has_output(const struct endpoint *endpoint);

/* Whether the peer may have missed some of the application's data. */
bool endpoint_has_undelivered(const struct endpoint *endpoint);

/* Pool memory that counts against data.replay_budget. */
void *endpoint_keep(struct endpoint *endpoint, size_t size);
void endpoint_unkeep(struct endpoint *endpoint, void *memory, size_t size);

/* The same count, for memory from elsewhere. */
void endpoint_charge(struct endpoint *endpoint, size_t bytes);
void endpoint_refund(struct endpoint *endpoint, size_t bytes);

bool endpoint_is_within_budget(const struct endpoint *endpoint);

/* Whether the application may have more copied for this peer. If not, it sees to it that room comes. */
bool endpoint_has_room(struct endpoint *endpoint);

/* Puts it on the list that dataplane_tick() visits. */
void endpoint_enliven(struct endpoint *endpoint);

static inline void endpoint_stir(struct endpoint *endpoint)
{
    list_append_once(&endpoint->dp->stirred, &endpoint->in_stirred);
}

static inline enum path_priority rail_priority(const struct rail *rail)
{
    if (rail->endpoint->pinned)
        return rail->id == rail->endpoint->pinned ? PATH_PREFERRED : PATH_STANDBY;
    return rail->link->path.priority;
}

static inline bool endpoint_is_self(const struct endpoint *endpoint)
{
    return endpoint->peer == endpoint->dp->self;
}

/* By the application, which then expects no delivery. */
static inline bool endpoint_was_given_up(const struct endpoint *endpoint)
{
    return endpoint->verdict.status == RH_PEER_ABORTED && endpoint->verdict_is_ours;
}

static inline bool endpoint_is_over(const struct endpoint *endpoint)
{
    return endpoint->state >= ENDPOINT_DOOMED;
}
