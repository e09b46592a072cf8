/* A domain owns endpoints, CQs, AVs and MRs, and one lock guards them all.
 *
 * Railhead's callbacks take that lock, so nobody holds it while waiting, polling or probing. Starting an
 * operation runs no callback, and is done under the lock. */
#pragma once

#include "provider.h"

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <sys/queue.h>

TAILQ_HEAD(operations, operation);

struct domain {
    struct fid_domain fid;
    struct fabric *fabric;
    atomic_int refcount;
    pthread_mutex_t lock;

    /* Changing `eps` takes this and then `lock`, so either is enough to iterate over them. */
    pthread_rwlock_t eps_lock;
    LIST_HEAD(, ep) eps;

    LIST_HEAD(, cq) waitable_cqs; /* A thread has waited on each of these. */
    atomic_bool has_waitable_cq;  /* It stays true once set. */
    LIST_HEAD(, mr) mrs;          /* Peers may access these. */
    struct operations free_list;
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid, void *context);

static inline void domain_lock(struct domain *domain)
{
    pthread_mutex_lock(&domain->lock);
}

static inline void domain_unlock(struct domain *domain)
{
    pthread_mutex_unlock(&domain->lock);
}

/* Polls every endpoint once, without blocking. The caller must not hold the lock. */
void domain_progress(struct domain *domain);
