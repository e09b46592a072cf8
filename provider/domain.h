/* A domain owns endpoints, queues, address vectors and regions, and one lock guards them all.
 *
 * Railhead's callbacks take that lock, so nobody holds it while waiting, polling or probing. Starting an
 * operation runs no callback, and is done under it. */
#pragma once

#include "provider.h"

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <sys/queue.h>

TAILQ_HEAD(operations, operation);

struct domain {
    struct fid_domain fid;
    struct fabric *fabric;
    atomic_int users;
    pthread_mutex_t lock;

    /* Changing `endpoints` takes this and then `lock`, so either is enough to go through them. */
    pthread_rwlock_t roster;
    LIST_HEAD(, endpoint) endpoints;

    LIST_HEAD(, queue) watching; /* queues that have been slept on */
    atomic_bool watched;         /* there has been one */
    LIST_HEAD(, region) regions; /* that peers may access */
    struct operations spare;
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

/* Polls every endpoint once, without blocking. Not under the lock. */
void domain_progress(struct domain *domain);
