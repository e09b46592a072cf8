/* Running a collective: its opening, the choice of an algorithm for the rest, and the lanes of both. When a
 * run is no longer busy, its `failure` and `differs` tell how it went. */
#pragma once

#include "collective/algorithm/lane.h"

/* `peers` outlives the run. `id` has none of the bits of TAG_WATCH. */
void run_init(struct run *run, struct run_env *env, uint64_t id, const rh_peer *peers, int rank, int size);

/* The signature is not 0. */
void run_start(struct run *run, const struct collective *collective, uint64_t signature);

/* In place of a collective: looks up a URI, as the transport's `resolve` does. */
void run_resolve(struct run *run, const char *uri, rh_peer *peer);

/* Takes the end of a transfer, and goes on. */
void run_end_transfer(struct lane *lane, rh_peer peer, rh_status status);

/* Takes no further step. The run stays busy until its transfers have ended. */
void run_stop(struct run *run);

static inline bool run_is_busy(const struct run *run)
{
    return run->busy_lanes > 0;
}

/* Whether it is yet to learn that every member has started the collective. */
bool run_is_opening(const struct run *run);

/* Whether that member may come to wait for this one, although they are no partners in the butterfly. */
bool run_talks_to(const struct run *run, int rank);

void run_free(struct run *run);
void run_env_free(struct run_env *env);
