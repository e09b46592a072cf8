/* Completion queues: lists of finished operations, so they cannot overrun. Reading an empty one polls the
 * domain's endpoints. Guarded by the domain's lock.
 *
 * To sleep on one is to sleep on an epoll set of those endpoints' descriptors and a bell, which rings if
 * another thread's poll finishes an operation. The set is made on first use, because a context whose
 * descriptor is in use is a little slower. */
#pragma once

#include "domain.h"

struct queue {
    struct fid_cq fid;
    LIST_ENTRY(queue) node;
    struct domain *domain;
    atomic_int users;
    size_t entry_size;
    struct operations done;
    char *diagnosis; /* of the last error that was read, for a reader without a buffer */

    enum fi_wait_obj wait_object;
    int epoll; /* -1 until it is needed */
    int bell;
    bool armed; /* somebody may be asleep, and the bell has not rung */
    bool signalled;
    int sleepers;
};

int queue_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid, void *context);

/* Takes over the operation. */
void queue_add(struct queue *queue, struct operation *operation);

/* 0 if it is safe to sleep on the queue's descriptor. Not under the lock. */
int queue_try_wait(struct queue *queue);

/* For an endpoint that joins or leaves the domain. The first returns 0 or a negative error. */
int queues_watch(struct endpoint *endpoint);
void queues_unwatch(struct endpoint *endpoint);
