/* The data plane: everything that is kept for the peers, and the events that drive it.
 *
 * It does no I/O but through links, reads no clock and has no lock. Its driver makes one call at a time,
 * tells it the time and which links are ready, calls dataplane_tick() by `next_tick`, and follows each batch
 * of calls with dataplane_run_deferred(). Operations start in send.h, receive.h, initiator.h and flush.h, and
 * end in request.h. */
#pragma once

#include "base/containers/handle_table.h"
#include "base/containers/list.h"
#include "base/containers/map.h"
#include "base/containers/pool.h"
#include "config/settings.h"
#include "dataplane/core/layout.h"
#include "dataplane/link/link.h"
#include "dataplane/rail/state.h"
#include "dataplane/rma/state.h"
#include "dataplane/tag/state.h"
#include "dataplane/team/state.h"

/* These must not call back in. A `since` of 0 stands for now. False means that memory ran out. */
struct dataplane_callbacks {
    void *user;
    bool (*want_rails)(void *user, rh_peer peer, nanos since);
    bool (*rail_failed)(void *user, rh_peer peer, const struct rail_failure *failure);
    bool (*rail_released)(void *user, rh_peer peer, uint64_t rail_id);

    /* The data plane has ended a session by itself. */
    void (*dropped)(void *user, rh_peer peer, rh_status reason);

    void (*event)(void *user, rh_event_kind kind, rh_peer peer, rh_status status, const char *message);

    /* Optional, for whoever sets up RDMA rails: a FRAME_RDMA_SETUP has come, and an endpoint has ended. */
    void (*take_setup)(void *user, rh_peer peer, const struct path *via, const uint8_t *bytes, size_t length);
    void (*ended)(void *user, rh_peer peer);

    /* Whether memory must be guarded (guard.h) for RH_READ or RH_WRITE. The second is asked often. */
    bool (*region_can_fault)(void *user, const struct layout *memory, unsigned rights);
    bool (*buffer_can_fault)(void *user, const struct layout *memory, unsigned rights);

    /* Whether a team's message with this tag is to be dropped. */
    bool (*refuses_team_message)(void *user, rh_peer peer, uint64_t tag);

    /* Takes what `team` has collected. Unlike the others it may call back in, though not to run the deferred
     * work, of which it is a part. */
    void (*run_teams)(void *user);
};

/* Final statuses are counted from RH_PEER_LEFT to RH_PEER_ABORTED, and then all others. */
enum { VERDICT_KINDS = RH_PEER_ABORTED - RH_PEER_LEFT + 2 };

struct dataplane {
    const struct settings *settings;
    struct dataplane_callbacks callbacks;
    const struct request_ops *request_ops; /* by kind */
    rh_peer self;
    size_t copy_limit;

    /* For the driver to set. */
    nanos now;
    size_t waiting;        /* threads that wait, and descriptors that the program may be waiting on */
    nanos waited_at;       /* when one last did */
    bool dispatch_follows; /* handlers run right after this read, so their messages may stay in place */

    /* For the driver to read. */
    nanos next_tick;
    uint64_t event_seq;  /* grows with all that a waiter may be waiting for */
    bool wants_reading;  /* a send has met a limit that incoming frames may lift; the driver clears it */
    bool unattended;     /* operations are pending that nobody has waited for; see dataplane_attend_all() */
    size_t queued_count; /* completions in queues */

    struct rail_space rails;
    struct tag_space tag;
    struct rma_space rma;
    struct team_space team;

    struct pool pool;
    struct handle_table requests;
    struct map cancelled; /* what has taken the place of such requests, by their ids */
    struct map handles;   /* claims, fragments and queues */
    uint64_t last_handle;
    struct list callbacks_due; /* requests */

    struct map endpoints;
    struct map final_statuses; /* for peers that never had an endpoint */
    bool final_status_lost;    /* for want of memory, so that any such peer may be gone */
    struct endpoint *recent;
    struct list all;
    struct list replaced;  /* endpoints that have given up their numbers */
    struct list scheduled; /* endpoints that wait for dataplane_run_deferred() */
    struct list ticking;   /* ... for dataplane_tick() */
    size_t attended;       /* endpoints that had operations pending at the last tick */
    size_t kept;           /* bytes of frames, against data.replay_budget */
    rh_counters retired;   /* of the endpoints that have been freed */
    uint64_t verdicts[VERDICT_KINDS];

    bool leaving;
};

/* `settings` outlives the data plane. `seed` sets its handles apart from another's. */
void dataplane_init(struct dataplane *dp, const struct settings *settings, rh_peer self, uint32_t seed,
                    const struct dataplane_callbacks *callbacks);

/* Closes every link and frees everything, completing nothing. */
void dataplane_free(struct dataplane *dp);

/* The hand-over. The link is closed if it is not wanted. */
void dataplane_attach(struct dataplane *dp, rh_peer peer, struct link *link);

void dataplane_readable(struct link *link);
void dataplane_writable(struct link *link);
void dataplane_shared(struct link *link, int fd);
void dataplane_tick(struct dataplane *dp);

/* Does what the calls since the last one have left to do. Nothing is closed or ended anywhere else, so that
 * no call has the ground pulled from under it. */
void dataplane_run_deferred(struct dataplane *dp);

static inline bool dataplane_has_deferred(const struct dataplane *dp)
{
    return !list_empty(&dp->scheduled) || dp->team.due;
}

static inline void dataplane_note_peer_change(struct dataplane *dp)
{
    dp->team.peers_changed = true;
    dp->team.due = true;
}

/* Writes the corked frames, and runs the deferred work. */
void dataplane_uncork(struct dataplane *dp);

/* As flush_start(), once the peers that have a final status have ended, so that their losses are known. */
struct request *dataplane_flush(struct dataplane *dp, rh_peer peer);

/* A final status from outside. What the peer's rails still hold is read first. */
void dataplane_end_peer(struct dataplane *dp, rh_peer peer, const rh_error *why);

/* RH_OK while the session lasts. */
rh_status dataplane_peer_status(struct dataplane *dp, rh_peer peer, rh_error *why);

/* While the program waits or polls, every peer with which an operation is pending is asked whether it
 * answers. This takes that up again when it has set `unattended`. */
void dataplane_attend_all(struct dataplane *dp);

/* The same for a peer that has been waited on since then, perhaps with no operation. Short waits add up. */
void dataplane_attend(struct dataplane *dp, rh_peer peer, nanos since);

/* Closes a few of the rails that have been idle longest. */
void dataplane_release_idle(struct dataplane *dp);

/* Cancels posted receives, delivers what was sent, and says goodbye on every rail. */
void dataplane_leave(struct dataplane *dp);
bool dataplane_has_left(const struct dataplane *dp);

/* Ends whatever has not left yet, and says whether everything was delivered. */
rh_status dataplane_finish_leaving(struct dataplane *dp, rh_error *why);
