/* The open contexts of this process, and what becomes of them when it forks, exits or ends its use of
 * OpenSSL. Any thread may call these, without the context's lock. */
#pragma once

#include "base/containers/list.h"

#include <railhead.h>
#include <semaphore.h>

/* A context's part. */
struct process_entry {
    struct list node;
    bool pausing; /* for a fork: its thread posts `paused`, and then waits for `resumed` */
    sem_t paused;
    sem_t resumed;
    bool offers_metrics;
};

/* For a context whose thread runs. */
void process_add(rh_context *rh);

/* False if the context has been retired meanwhile, and cannot be freed. */
bool process_remove(rh_context *rh);

/* If the context's settings ask for it, the process answers for all its contexts by HTTP, until the last such
 * context has released it. */
rh_status process_offer_metrics(rh_context *rh, rh_error *why);
void process_release_metrics(rh_context *rh);
