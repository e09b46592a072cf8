/* A completion queue is a list of finished operations, so it cannot overrun. While it is full, nothing that
 * would report to it can start. Reading an empty one polls the domain's endpoints. The domain's lock guards
 * it. */
#pragma once

#include "domain.h"

struct cq {
    struct fid_cq fid;
    struct domain *domain;
    atomic_int refcount;
    size_t entry_size;
    struct operations done;
    size_t count;
    size_t capacity;
    bool yields;     /* The poller shares its core, perhaps with the rank that it waits for. */
    char *diagnosis; /* It explains the last error, for a reader without a buffer. */

    struct waitset waitset;
    bool signalled;
    int waiters;
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context);

/* Takes over the operation. */
void cq_write(struct cq *cq, struct operation *operation);

static inline bool cq_is_full(const struct cq *cq)
{
    return cq && cq->count >= cq->capacity;
}

/* Returns 0 if it is safe to sleep on the CQ's descriptor. The caller must not hold the lock. */
int cq_trywait(struct cq *cq);
