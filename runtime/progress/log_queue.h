/* Takes a context's log lines to the program's callback or to stderr, on a thread of its own that starts with
 * the first line. Whoever logs only appends, so it may hold any lock, and a sink that blocks stalls nobody.
 * Lines beyond 1 MiB are dropped and counted. Any thread may call these. */
#pragma once

#include "base/log.h"

struct log_queue;

/* `source` is the logger that adds the lines. A NULL `sink` stands for stderr. NULL if memory ran out. */
struct log_queue *log_queue_open(const struct logger *source, rh_log_fn *sink, void *user);

/* The rh_log_fn of a logger whose user pointer is the queue. */
void log_queue_add(void *user, rh_log_level level, const char *line);

/* Waits a moment for the lines so far, so that they are out before the program acts on a failure. It does not
 * wait for a sink that is known to lag, which may itself be waiting for the caller. */
void log_queue_settle(struct log_queue *queue);

/* Waits for the lines so far, unless one takes 5 s. */
void log_queue_drain(struct log_queue *queue);

/* Drains and frees it. No further call of the sink begins; what is left goes to stderr. NULL is allowed. */
void log_queue_close(struct log_queue *queue);
