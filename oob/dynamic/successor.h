/* This learns from the server that a peer has started again elsewhere. While a peer does not answer, its name
 * is watched there. Another process that has registered that name since the peer was met ends the session,
 * long before timeouts.peer would. */
#pragma once

#include "oob/peer/peer.h"

/* Starts or stops the watch, and returns when to look again. */
nanos successor_review(struct peer *peer, nanos now);
void successor_stop(struct peer *peer);

/* The server has this value under the name of what may be a peer. */
void successor_take_registration(struct oob *oob, const char *name, struct oob_value value);

/* Ends the session, since another process has the peer's name. */
void successor_replace(struct peer *peer);
