/* What the application waits for, whichever way it waits, for `railhead status`. A thread that is blocked
 * says so by its wait. A program that polls or waits in slices is known by its waits that time out, and one
 * with an event loop by its descriptor. Guarded by the context's lock. */
#pragma once

#include "dataplane/core/request.h"
#include "runtime/progress/wait.h"

/* The latest run of waits that have timed out, with nothing completing in between. */
struct timeouts {
    nanos first_began;
    nanos last_ended;
    nanos next_due;            /* the start of the next, if the program does nothing but wait */
    uint64_t event_seq;        /* dp.event_seq at the last */
    const rh_request *request; /* that they all waited for, or NULL */
    uint64_t polling_ns;       /* the most processor time that all runs can have taken */
};

/* The operations that a wait is for: some requests, or those that report to a queue, or else all. */
struct awaited {
    rh_request *const *handles; /* of which some may be NULL or done */
    size_t count;
    rh_queue *queue;
    bool needs_all;
    bool tentative; /* the program may just as well be waiting for something else */
    bool outside;   /* no thread is blocked for it */
    nanos since;
};

/* Notes a wait that has timed out. `request` is NULL unless the wait could not end without that one. */
void awaited_note_timeout(const struct wait *wait, const rh_request *request, int timeout_ms);

/* The same for rh_poll(), which any event would have ended. */
void awaited_note_poll(const struct wait *wait, int timeout_ms);

/* False for a wait that is not for operations, such as a fence. */
bool awaited_by_thread(const struct wait *wait, struct awaited *awaited);

/* For when no thread is in a wait. False if the program shows no sign of waiting. */
bool awaited_between_calls(rh_context *rh, nanos now, struct awaited *awaited);

/* The next that is pending, or NULL. `*cursor` starts at 0. */
const struct request *awaited_next(const rh_context *rh, const struct awaited *awaited, size_t *cursor);

/* Whether the application started it, and it has not completed. `request` may be NULL. */
bool awaited_may_be(const struct request *request);
