/* A domain owns endpoints, CQs, AVs and MRs, and one lock guards them all.
 *
 * Railhead's callbacks take that lock, so nobody holds it while waiting, polling or probing. Starting an
 * operation runs no callback, and is done under the lock. */
#pragma once

#include "core/provider.h"
#include "core/waitset.h"

#include <pthread.h>
#include <rdma/fi_domain.h>
#include <sys/queue.h>

TAILQ_HEAD(operations, operation);

/* The library moves data by itself, but only a poll starts what waits in a backlog. Under automatic progress,
 * a thread polls from the first fence or multi-receive on. */
struct progress_thread {
    enum { PROGRESS_MANUAL, PROGRESS_UNSTARTED, PROGRESS_RUNNING, PROGRESS_STOPPING } state;
    pthread_t thread;
    struct waitset waitset;
};

struct domain {
    struct fid_domain fid;
    struct fabric *fabric;
    atomic_int refcount;
    uint32_t address_format;
    pthread_mutex_t lock;

    /* Changing `eps` takes this and then `lock`, so either is enough to iterate over them. */
    pthread_rwlock_t eps_lock;
    LIST_HEAD(, ep) eps;

    LIST_HEAD(, waitset) waitsets; /* A thread has waited on each of these. */
    atomic_bool has_waitset;       /* It stays true once set. */
    struct progress_thread progress;

    LIST_HEAD(, mr) mrs; /* Peers may access these. */
    bool by_address;     /* Peers give virtual addresses in place of offsets. */
    bool chooses_keys;
    uint64_t last_key;

    struct operations free_list;
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid, void *context);

/* Before API 1.5, an application's error entries and MR attributes are shorter. */
static inline bool domain_has_short_structs(const struct domain *domain)
{
    return domain->fabric->fid.api_version < FI_VERSION(1, 5);
}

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

/* Makes sure that backlogs move without the application, if it has asked for that. The caller holds the lock.
 * Returns 0 or a negative error. */
int domain_keep_progressing(struct domain *domain);
void domain_stop_progressing(struct domain *domain);
