/* This forwards the segments of flows through the tree: down if the target is below, and otherwise up. A
 * relay keeps nothing, and drops what it cannot queue.
 *
 * A broadcast is a routed message in each target's own flow, so that it has the same promises and the same
 * order as any other. But copies of a segment that leave by one neighbour travel as a multicast, which names
 * all their targets and is split where their routes part. */
#pragma once

#include "oob/peer/peer.h"

struct flow;

void routing_init(struct oob *oob);
void routing_free(struct oob *oob);

/* The neighbour by which routed messages leave for this peer, or NULL. */
struct peer *route_first_hop(struct peer *peer);

/* Addresses a segment and sends it. `message` holds its data, and is NULL for an acknowledgement. */
void route_emit(struct flow *flow, Wire__Segment *segment, struct blob *message);

void route_take(struct peer *neighbour, Wire__Segment *segment);
