/* Waiting, and driving the data plane meanwhile.
 *
 * One waiting thread at a time is the leader: it spins on the poll set for a while, and then sleeps on it.
 * The others, its followers, sleep briefly and then for good, until their own wait is over or there is no
 * leader. Any of them runs the handlers and callbacks that are due, one thread at a time. */
#pragma once

#include "base/clock.h"
#include "base/containers/list.h"
#include "base/lock.h"

#include <railhead.h>
#include <stdatomic.h>

enum wait_aim { WAIT_FOR_EVENTS, WAIT_TO_PROBE, WAIT_TO_FLUSH, WAIT_AT_FENCE };

/* The caller fills in the first part, and may embed the struct in one of its own. */
struct wait {
    rh_context *rh;
    bool (*is_over)(struct wait *wait); /* under the lock, on any thread, whenever something has happened */
    rh_peer peer;                       /* whom it waits for; RH_ANY_PEER if nobody in particular */
    bool always_looks;                  /* at the poll set once, even if it is over from the start */

    /* For `railhead status`: a request without which it cannot end, or else what it is for. */
    const rh_request *awaited;
    enum wait_aim aim;

    struct list node;
    nanos began;
    nanos attended;
    nanos deadline;
    struct sleeper *sleeper; /* as a follower */
};

struct waiters {
    struct list all;
    struct wait *leader;
    atomic_bool interrupt; /* makes the leader come back for the lock */
    bool leader_sleeps;
    bool leader_woken;
    nanos leader_wakes_at;
    uint64_t leader_saw;    /* poller.changes */
    uint64_t seq_signalled; /* to the waiters */
    bool dispatching;
    bool exiting;        /* the process is, so no call is due */
    bool oversubscribed; /* the host has more ranks than processors */
    bool spins_long;     /* the last turn was answered within data.spin */
    nanos followed_at;   /* when a thread last found that there was a leader */
};

/* RH_OK or RH_TIMEOUT. The lock is held before and after, and let go in between. */
rh_status wait_until(struct wait *wait, int timeout_ms);

/* Its two halves, for a caller that can tell in between whether it has to wait at all. The first sends what
 * is corked, and runs the handlers and callbacks that are due. */
void wait_prepare(rh_context *rh);
rh_status wait_prepared(struct wait *wait, int timeout_ms);

/* Takes in what has come, without waiting or running the application's code, unless a leader is at it. */
void wait_look(rh_context *rh);

/* Wakes those for whom something has changed. */
void waiters_notify(rh_context *rh);

bool waiters_have_calls_due(const rh_context *rh);
