/* Control messages that have come, and the receives and handlers that take them. The control plane bounds
 * what is held here, and is told of each message that goes. Guarded by the context's lock. */
#pragma once

#include "dataplane/tag/match.h"

struct blob;

struct control_rx {
    struct matcher matcher;
    struct map handlers; /* by tag */
    struct list handled; /* messages that wait for their handlers, oldest first */
    bool scheduled;      /* a callback is due, which runs the first of those */
};

void control_rx_init(rh_context *rh);
void control_rx_free(struct control_rx *control_rx);

/* Takes over the user message. */
void control_rx_deliver(rh_context *rh, rh_peer peer, struct blob *message);

/* No more will come from this peer, so the receives that name it fail. */
void control_rx_end_peer(rh_context *rh, rh_peer peer, const rh_error *why);

void control_rx_drop_peer(rh_context *rh, rh_peer peer);
bool control_rx_holds(rh_context *rh, rh_peer peer);
