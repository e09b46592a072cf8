/* The state of the key-value store: published values, lookups, and both sides of the name service. */
#pragma once

#include "oob/kvs/lookup_cache.h"
#include "oob/kvs/name_changes.h"
#include "oob/kvs/name_server.h"
#include "oob/kvs/values.h"
#include "oob/routing/state.h"

struct kvs {
    struct values values;
    struct lookup_cache lookup_cache;
    struct peer *server; /* NULL while it is not met */
    struct queries server_lookups;
    struct changes changes;
    struct name_server name_server;
};

struct kvs_peer {
    struct queries lookups;     /* of its values, by this process */
    struct queries watchers;    /* of this process's values, by it */
    struct list entries;        /* that it owns in this process's name server */
    struct clock_reading clock; /* all zeros unless this process is its server */
};

void kvs_init(struct oob *oob);
