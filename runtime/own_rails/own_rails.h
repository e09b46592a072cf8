/* The data plane alone: what takes the control plane's place in a context with RH_OWN_RAILS. It passes each
 * request for a rail on to the application, hands over the sockets that the application adds, and gives up on
 * a peer that has had no rail for timeouts.peer.
 *
 * It is guarded by the context's lock, and its timers belong to the event thread. */
#pragma once

#include "dataplane/dataplane.h"
#include "runtime/own_rails/rail_hello.h"

enum { OWN_RAILS_NAME_MAX = 96 };

struct own_rails {
    char name[OWN_RAILS_NAME_MAX];
    char host[OWN_RAILS_NAME_MAX];
    uint64_t incarnation;
    struct map peers;
    struct list owed; /* peers that want a rail, of which the application has not heard */
    struct list rail_hellos;
};

/* Works out who this process is. own_rails_free() follows even a failure, once the loop has stopped. */
rh_status own_rails_init(rh_context *rh, rh_error *why);
void own_rails_free(struct own_rails *own_rails);

struct dataplane_callbacks own_rails_callbacks(rh_context *rh);
