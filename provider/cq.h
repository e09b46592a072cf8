/* A completion queue is a list of finished operations, so it cannot overrun. Reading an empty one polls
 * the domain's endpoints. The domain's lock guards it.
 *
 * A thread waits on an epoll set of those endpoints' descriptors and an eventfd, which is signalled if
 * another thread's poll finishes an operation. The set is made on first use, because a context whose
 * descriptor is in use is a little slower. */
#pragma once

#include "domain.h"

struct cq {
    struct fid_cq fid;
    LIST_ENTRY(cq) node;
    struct domain *domain;
    atomic_int refcount;
    size_t entry_size;
    struct operations done;
    char *diagnosis; /* It explains the last error, for a reader without a buffer. */

    enum fi_wait_obj wait_object;
    int epoll; /* It is -1 until it is needed. */
    int wakeup_fd;
    bool armed; /* A thread may be waiting, and wakeup_fd is not signalled yet. */
    bool signalled;
    int waiters;
};

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context);

/* Takes over the operation. */
void cq_write(struct cq *cq, struct operation *operation);

/* Returns 0 if it is safe to sleep on the CQ's descriptor. The caller must not hold the lock. */
int cq_trywait(struct cq *cq);

/* These are called when an endpoint joins or leaves the domain. The first returns 0 or a negative error. */
int cq_watch_ep(struct ep *ep);
void cq_unwatch_ep(struct ep *ep);
