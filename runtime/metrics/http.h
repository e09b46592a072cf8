/* This answers HTTP requests for /metrics, /healthz and /readyz. A process has one such listener for all its
 * contexts, on a thread of its own. Any thread may call these. */
#pragma once

#include "config/settings.h"
#include "runtime/metrics/exposition.h"

/* What a process says of one of its contexts. */
struct context_report {
    char process[LOG_NAME_MAX];
    Status__Report *report; /* NULL if memory ran out */
};

/* Gives a report for each context, and their number. The caller frees the reports and the array. */
typedef size_t collect_reports_fn(struct context_report **reports);

/* The first user's settings say where it listens, and it stops with the last. */
rh_status metrics_http_acquire(const struct settings *settings, collect_reports_fn *collect, rh_error *why);
void metrics_http_release(void);

/* For a forked child, which has no such thread. */
void metrics_http_disown(void);
