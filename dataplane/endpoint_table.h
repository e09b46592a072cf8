/* Peers that come and go: a session may begin under a new number, or under that of one which has ended, and
 * an ended one can be forgotten. */
#pragma once

#include "dataplane/core/endpoint.h"

/* Gives the peer an open endpoint with this name, in place of one that has ended. What that one had received
 * can still be delivered. False if memory ran out. */
bool endpoint_table_meet(struct dataplane *dp, rh_peer peer, const char *name);

/* Frees all that is kept for an ended peer, even its final status. False, and it does nothing, while the peer
 * has messages that are not delivered. */
bool endpoint_table_forget(struct dataplane *dp, rh_peer peer);

/* Drops the messages of an ended peer that no receive has matched and nobody has claimed. Flushes then stop
 * repeating what it had missed. */
void endpoint_table_drop_messages(struct dataplane *dp, rh_peer peer);
