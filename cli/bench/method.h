/* One measuring method for every benchmark: two ranks, each on its own core.
 *
 * A figure is the median of 15 timed batches of about 40 ms, after a warm-up. A batch repeats one round,
 * such as a ping-pong or a window of 64 messages. Both ranks make the same calls, on one thread. A failure
 * prints its diagnosis and exits. */
#pragma once

#include "cli/ui/progress.h"

#include <railhead.h>
#include <stdbool.h>

enum { METHOD_WINDOW = 64 };

/* Of all the method's messages. */
enum { METHOD_TAG = 0 };

struct pair {
    rh_context *rh;
    bool leads; /* rank 0, which starts each round and has the figures */
    rh_peer other;
    char *buffer; /* each rank reuses this one, as the OSU benchmarks do by default */
    size_t size;
    rh_region *region;        /* over the buffer */
    rh_key key;               /* of the other rank's */
    struct progress progress; /* shows once the caller has started it */
};

/* Does `rounds` rounds. It is called on both ranks. */
typedef void method_rounds_fn(struct pair *pair, long rounds);

/* Joins the job, and pins the calling thread. False for a rank after the first two, which only leaves. */
bool pair_join(struct pair *pair);
void pair_leave(struct pair *pair);

/* Gives both ranks a fresh buffer, and each the key to the other's. */
void pair_resize(struct pair *pair, size_t size);

/* Both return once all `count` messages, at most a window, are sent or received. */
void pair_send(struct pair *pair, const void *data, size_t size, int count);
void pair_receive(struct pair *pair, void *buffer, size_t size, int count);

/* Ends a batch of one-sided rounds, throughout which the target waits here. */
void pair_release_target(struct pair *pair);

/* Each exits unless the operations started, or completed, well. */
void pair_started(struct pair *pair, rh_status status);
void pair_wait(struct pair *pair, rh_request **requests, int count);

/* Like pair_started(), but true if the operation should be started again. */
bool pair_busy(struct pair *pair, rh_status status);

/* Both give seconds for one round: by the whole method, or from a single batch. */
double method_measure(struct pair *pair, method_rounds_fn *run);
double method_time(struct pair *pair, method_rounds_fn *run, long rounds);

/* The median; it sorts the values. */
double method_median(double *values, size_t count);

method_rounds_fn rounds_of_ping_pong;
method_rounds_fn rounds_of_sends; /* each window is answered by one byte */
method_rounds_fn rounds_of_puts;  /* these two are answered by their completions */
method_rounds_fn rounds_of_gets;
