/* The event thread drives the data plane while the application is away, so that a process that computes still
 * acknowledges, serves puts and gets, and repairs its rails.
 *
 * Watching the poll set all the time would wake that thread for every packet. So while the application keeps
 * looking at the poll set itself, the thread only samples a counter on a timer, without the lock. After an
 * idle tick it stops the timer and watches, until the application looks again. */
#pragma once

#include "base/clock.h"

#include <railhead.h>
#include <stdatomic.h>
#include <stdbool.h>

struct progress_thread {
    atomic_uint looks; /* by the application */
    unsigned looks_seen;
    bool sampling;
    bool watching;
    nanos alarm_at; /* while not sampling */

    /* Descriptors, because any thread may change them, whereas libevent is for its own thread alone. */
    int timer;
    int epoll; /* holds the data plane's poll set, which is armed only while watching */
    struct event *timer_event;
    struct event *watch_event;
};

/* progress_thread_free() follows even a failure. */
rh_status progress_thread_init(rh_context *rh, rh_error *why);
void progress_thread_free(struct progress_thread *progress_thread);

/* The application is looking at the poll set. */
void progress_thread_pause(rh_context *rh);

/* Sets the timer for what is now to be done, while it is not sampling. */
void progress_thread_adjust(rh_context *rh);
