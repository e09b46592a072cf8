/* The state of routing, and what it needs from the layers above. */
#pragma once

#include "oob/job/state.h"
#include "oob/routing/flow.h"
#include "oob/routing/route.h"
#include "oob/routing/user_messages.h"

struct routing_hooks {
    /* False if the routed message has to come again, which it does after flows_resume(). */
    bool (*received)(struct peer *origin, const Wire__Routed *routed);

    void (*user_message_queued)(struct peer *peer);
    void (*acknowledged)(struct peer *peer);

    /* Whether much waits to leave for the peer, somewhere else than in its own connection. */
    bool (*is_clogged)(const struct peer *peer);
};

struct router {
    const struct routing_hooks *hooks;

    struct list multicasts; /* that have yet to leave, oldest first */
    struct map latest;      /* of those, by their bytes and neighbour */
    uint64_t made;
    uint64_t sent;
    struct timer timer;

    size_t buffered; /* by user messages that are coming in, or that the application has yet to take */
    bool overloaded; /* one has been turned away */
};

struct routing_peer {
    struct flow flows[LANE_COUNT];
    struct list deliveries; /* of user messages to it, oldest first */
    uint32_t editions_sent; /* of this process's card, in routed messages */
    bool stalled;           /* the runtime has been told that routed messages to it go unanswered */
};
