/* What joins teams to the rest of a context: their transport on the data plane, and their completions.
 * Guarded by the context's lock. */
#pragma once

#include "collective/teams.h"
#include "dataplane/core/request.h"

/* The time is by the coarse clock, which is right on average and costs a small collective nothing. */
struct collective_counters {
    uint64_t succeeded;
    uint64_t failed;
    size_t running;
    nanos since; /* some have been */
    nanos time;  /* before that */
};

struct collectives {
    struct teams teams;
    struct collective_counters counters;
    struct map dead;           /* peers whose hosts have shown that they have ended */
    bool job_has_failed;       /* so the other ranks may go on without this one */
    struct list unsignaled;    /* requests that report to the next flush, oldest first */
    uint64_t unsignaled_count; /* ever */
};

void collectives_init(rh_context *rh);
void collectives_free(struct collectives *collectives);

/* The data plane's two callbacks. */
void collectives_run(void *user);
bool collectives_refuse_message(void *rh, rh_peer peer, uint64_t tag);

/* Follows each call to `teams`, so that it makes progress before the lock is let go. */
void collectives_schedule(rh_context *rh);

/* For a request whose operation has started. */
void collectives_track(rh_context *rh, struct request *request);

/* Waits for the operations that report to a flush. RH_OK, or RH_TIMEOUT with its diagnosis. */
rh_status collectives_await_unsignaled(rh_context *rh, int timeout_ms, rh_error *why);

/* From the control plane. A team does not wait for a dead member's final status. */
void collectives_note_death(rh_context *rh, rh_peer peer);
void collectives_note_return(rh_context *rh, rh_peer peer);

/* If this is a team's operation, appends where it stands, and gives a peer that it waits for or RH_ANY_PEER.
 * `why` may be NULL. */
bool collectives_explain(const rh_context *rh, const struct request *request, rh_peer *peer, rh_error *why);
