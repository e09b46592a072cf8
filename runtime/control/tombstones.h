/* Processes outside the job whose sessions have ended. The latest few stay known, so that their final
 * statuses can be read, and so does any whose messages wait; all that was kept for the others is freed.
 * Guarded by the context's lock. */
#pragma once

#include "base/containers/list.h"

#include <railhead.h>

struct tombstones {
    struct list oldest_first;
    size_t count;
};

/* The control plane has had its last word on this peer. */
void tombstones_add(rh_context *rh, rh_peer peer);

/* One with this name, such as store.0, whose messages wait; or RH_ANY_PEER. */
rh_peer tombstones_find(rh_context *rh, const char *name, size_t length);

void tombstones_free(struct tombstones *tombstones);
