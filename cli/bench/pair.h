/* A pair is ranks 0 and 1 of a job, which measure Railhead by the method of method.h. A process has one pair.
 * Both ranks make the same calls, on one thread. A failure prints its diagnosis and exits. */
#pragma once

#include "cli/bench/method.h"
#include "cli/ui/progress.h"

#include <railhead.h>

enum { PAIR_TAG = 0 };

struct pair {
    rh_context *rh;
    bool leads; /* Rank 0 leads: it starts each round, and has the figures. */
    rh_peer other;
    struct method method;
    char *buffer; /* Every message reuses it, as in the OSU benchmarks. */
    size_t size;
    rh_region *region;        /* This covers the buffer. */
    rh_key key;               /* This opens the other rank's region. */
    struct progress progress; /* It shows once the caller has started it. */
};

/* Joins the job, and pins the calling thread. Returns false in any further rank, which only leaves. */
bool pair_join(struct pair *pair);
void pair_leave(struct pair *pair);

/* Gives both ranks a fresh buffer, and each the key to the other's. */
void pair_resize(struct pair *pair, size_t size);

/* Ends a batch of one-sided rounds. The target waits in this call throughout the batch. */
void pair_release_target(struct pair *pair);

/* These exit if an operation failed. pair_busy() returns true if the caller must start it again. */
void pair_started(struct pair *pair, rh_status status);
bool pair_busy(struct pair *pair, rh_status status);
void pair_wait(struct pair *pair, rh_request **requests, int count);

/* Returns the seconds for one round. The argument of `run` is the pair. */
double pair_measure(struct pair *pair, rounds_fn *run);

rounds_fn rounds_of_ping_pong;
rounds_fn rounds_of_sends;
rounds_fn rounds_of_puts;
rounds_fn rounds_of_gets;
