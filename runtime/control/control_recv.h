/* Control messages that have come, and the receives and handlers that take them. The control plane bounds
 * what is held here, and is told of each message that goes. Guarded by the context's lock. */
#pragma once

#include "dataplane/tag/match.h"

struct blob;

struct mailbox {
    struct matcher matcher;
    struct map handlers; /* by tag */
    struct list handled; /* messages that wait for their handlers, oldest first */
    bool summoned;       /* a callback is due, which runs the first of those */
};

void mailbox_init(rh_context *rh);
void mailbox_free(struct mailbox *mailbox);

/* Takes over the parcel. */
void mailbox_deliver(rh_context *rh, rh_peer peer, struct blob *parcel);

/* No more will come from this peer, so the receives that name it fail. */
void mailbox_end_peer(rh_context *rh, rh_peer peer, const rh_error *why);

void mailbox_drop_peer(rh_context *rh, rh_peer peer);
bool mailbox_holds(rh_context *rh, rh_peer peer);
