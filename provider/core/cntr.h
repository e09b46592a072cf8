/* A counter counts the operations that have succeeded, and those that have failed. Reading one polls the
 * domain's endpoints. The domain's lock guards it. */
#pragma once

#include "domain.h"

/* Threads may wait for different thresholds, so each needs a wake-up of its own. */
struct cntr_waiter {
    struct cntr_waiter *next;
    struct waitset waitset;
    bool taken;
};

struct cntr {
    struct fid_cntr fid;
    struct domain *domain;
    atomic_int refcount;
    uint64_t successes;
    uint64_t failures;
    bool unread;                /* It has changed since the last read or fi_trywait(). */
    struct cntr_waiter waiters; /* The first is the application's descriptor. */
};

int cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid, void *context);

void cntr_count(struct cntr *cntr, bool succeeded);

/* Returns 0 if it is safe to sleep on the counter's descriptor. The caller must not hold the lock. */
int cntr_trywait(struct cntr *cntr);
