/* A context joins the two planes and implements the public API.
 *
 * The control plane lives on the context's own thread (event_thread.h) and needs no lock. All else is guarded
 * by `lock`, whichever thread drives it: a caller inside the library (wait.h), or the event thread as it
 * makes progress for an absent program (progress_thread.h) or passes on the control plane's events
 * (bridge.h). Nobody sleeps or runs the application's code while holding it. */
#pragma once

#include "base/lock.h"
#include "base/log.h"
#include "dataplane/core/endpoint.h"
#include "dataplane/core/request.h"
#include "dataplane/link/poller.h"
#include "dataplane/link/shm/shm.h"
#include "oob/oob.h"
#include "runtime/abort.h"
#include "runtime/address_space.h"
#include "runtime/api/awaited.h"
#include "runtime/api/poll.h"
#include "runtime/control/control_op.h"
#include "runtime/control/control_rx.h"
#include "runtime/control/control_tx.h"
#include "runtime/control/key_rotation.h"
#include "runtime/control/sockets.h"
#include "runtime/control/tombstones.h"
#include "runtime/own_rails/own_rails.h"
#include "runtime/process.h"
#include "runtime/progress/event_thread.h"
#include "runtime/progress/events.h"
#include "runtime/progress/log_queue.h"
#include "runtime/progress/progress_thread.h"
#include "runtime/progress/wait.h"
#include "runtime/progress/wait_fd.h"
#include "runtime/rdma/rdma.h"
#include "runtime/teams/collectives.h"

/* An answer that the control plane owes. */
struct answer {
    bool asked;
    bool given;
    rh_error why;
};

enum context_state {
    CONTEXT_USABLE,
    CONTEXT_INHERITED, /* this process is a forked child of the one that opened it */
    CONTEXT_RETIRED,   /* see leave_retire() */
};

struct rh_context {
    struct lock lock;
    _Atomic enum context_state state;
    bool log_is_due; /* a line says why calls fail, so the next caller to unlock lets it out */
    struct dataplane dp;
    struct poller poller;
    struct shm_links shm;
    struct rdma rdma;
    struct record_spares record_spares;
    struct address_space address_space;
    struct waiters waiters;
    struct polls polls;
    struct timeouts timeouts;
    struct progress_thread progress_thread;
    struct wait_fd wait_fd;
    struct events events;
    struct control_ops control_ops;
    struct control_rx control_rx;
    struct control_tx control_tx;
    struct tombstones tombstones;
    struct socket_backlog socket_backlog;
    struct own_rails own_rails;
    struct key_rotation key_rotation;
    struct collectives collectives;

    struct request *join; /* until it completes */
    bool join_started;
    struct answer fence;
    bool fence_has_caller;
    struct answer leave;
    rh_error retirement; /* how leaving went */

    /* These need no lock. */
    atomic_int local_rank;
    atomic_int local_size;
    struct abort_state abort;
    struct process_entry process;

    /* Fixed once the context is open. */
    struct settings settings;
    struct logger log;
    struct log_queue *log_queue;
    struct oob_identity identity;
    struct event_thread event_thread;
    struct oob *oob; /* NULL with RH_OWN_RAILS */
};

/* Every public call that does any work asks this first. */
static inline bool context_is_usable(const rh_context *rh)
{
    return rh && atomic_load_explicit(&rh->state, memory_order_relaxed) == CONTEXT_USABLE;
}

/* For a forked child, which has none of the context's threads and descriptors. */
void context_disown(rh_context *rh);

void context_destroy(rh_context *rh);

static inline void context_lock(rh_context *rh)
{
    lock_take(&rh->lock);
}

/* For starting an operation, which notes the time. Nobody keeps that while the progress thread does not
 * sample. */
static inline void context_lock_to_start(rh_context *rh)
{
    context_lock(rh);
    if (UNLIKELY(!rh->progress_thread.sampling)) {
        nanos now = clock_now_coarse();
        rh->dp.now = MAX(rh->dp.now, now);
    }
}

/* Settles the data plane, and tells everybody who needs to know what has changed under the lock. */
void context_unlock(rh_context *rh);

/* The same, without letting go. */
void context_publish(rh_context *rh);

/* Runs a function on the event thread, and lets the lock go while it waits for that. */
void context_call(rh_context *rh, void (*run)(void *argument), void *argument);

/* Whether operations may name this peer. One outside the job has an endpoint from the moment it is met. */
static inline bool context_knows(const rh_context *rh, rh_peer peer)
{
    return peer >= 0 && (peer < rh->identity.size || endpoint_find(&rh->dp, peer));
}
