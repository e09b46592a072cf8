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
};

/* For a context whose thread runs. */
void process_add(rh_context *rh);

/* False if the context has been retired meanwhile, and cannot be freed. */
bool process_remove(rh_context *rh);
