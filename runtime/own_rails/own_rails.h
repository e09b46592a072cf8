/* The data plane alone: what takes the control plane's place in a context with RH_OWN_RAILS. It passes each
 * wish for a rail on to the application, hands over the sockets that the application adds, and gives up on
 * a peer that has had no rail for timeouts.peer.
 *
 * It is guarded by the context's lock, and its timers belong to the loop's thread. */
#pragma once

#include "dataplane/dataplane.h"
#include "runtime/own_rails/rail_hello.h"

enum { SUPPLY_NAME_MAX = 96 };

struct supply {
    char name[SUPPLY_NAME_MAX];
    char host[SUPPLY_NAME_MAX];
    uint64_t incarnation;
    struct map peers;
    struct list owed; /* peers with a wish that the application has not heard */
    struct list preambles;
};

/* Works out who this process is. supply_free() follows even a failure, once the loop has stopped. */
rh_status supply_init(rh_context *rh, rh_error *why);
void supply_free(struct supply *supply);

struct dataplane_callbacks supply_callbacks(rh_context *rh);
