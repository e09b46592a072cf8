/* The failures of operations that have no way to report but a flush, kept for each endpoint.
 *
 * A short put or atomic has no request, so its refusal does not say which thread started it. A failure is
 * therefore kept for the next flush, and also for the next flush of every thread that it may concern: one
 * that is flushing, or has started such an operation that no flush has confirmed.
 *
 * Each flush begins a new epoch, and its end confirms all that was started in earlier ones. */
#pragma once

#include "proto/frame.h"

#include <pthread.h>

struct failure {
    rh_status status; /* RH_OK if there is none */
    enum refusal refusal;
};

/* All zeros is the state before any operation. */
struct unreported {
    struct failure first; /* that no thread has heard of */
    uint64_t epoch;
    uint64_t confirmed; /* the epochs before this one */

    /* Whether this epoch has an access without a request, and the thread that started the latest. */
    bool has_access;
    pthread_t accessor;
    uint64_t accessed; /* the epochs before this one have all such accesses */

    struct caller *callers;
    size_t caller_count;
};

/* These note what the calling thread is about to start, and give false if memory ran out. */
bool unreported_note_operation(struct unreported *unreported);
bool unreported_note_new_accessor(struct unreported *unreported);
bool unreported_note_flush(struct unreported *unreported);

static inline bool unreported_note_access(struct unreported *unreported)
{
    return (unreported->has_access && pthread_equal(unreported->accessor, pthread_self())) ||
           unreported_note_new_accessor(unreported);
}

/* The flush that began this epoch has ended. */
void unreported_confirm(struct unreported *unreported, uint64_t epoch);

/* Whether a refusal may still be on its way. */
bool unreported_has_unconfirmed_access(const struct unreported *unreported);

void unreported_add(struct unreported *unreported, struct failure failure);

/* Ends the calling thread's flush, and takes the first failure that is kept for it. */
struct failure unreported_take(struct unreported *unreported);

/* Hands the failures of a session that has ended to the next one, which has none yet. */
void unreported_move(struct unreported *to, struct unreported *from);

/* Adds the failures that `from` keeps for single threads. */
void unreported_merge(struct unreported *to, const struct unreported *from);

void unreported_free(struct unreported *unreported);
