/* The state of the key-value store: published values, lookups, what a member has open at its server, and the
 * directory that this process holds if it is one. */
#pragma once

#include "oob/kvs/directory.h"
#include "oob/kvs/following.h"
#include "oob/kvs/lookup_cache.h"
#include "oob/kvs/name_changes.h"
#include "oob/kvs/values.h"
#include "oob/routing/state.h"

struct kvs_hooks {
    /* Another member has changed this kept value, which is about to be freed. */
    void (*replaced)(struct oob *oob, const struct entry *old);
};

struct kvs {
    const struct kvs_hooks *hooks;
    struct values values;
    struct lookup_cache lookup_cache;
    struct peer *server; /* NULL while it is not met */
    struct queries server_lookups;
    struct changes changes;
    struct following following;
    struct directory directory;
};

struct kvs_peer {
    struct queries lookups;  /* of its values, by this process */
    struct queries watchers; /* of this process's values, by it */
};

void kvs_init(struct oob *oob);
