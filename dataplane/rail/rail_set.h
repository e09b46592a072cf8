/* An endpoint's rails, taken together: getting them, releasing idle ones, and what they have yet to
 * deliver. */
#pragma once

#include "dataplane/core/endpoint.h"

void endpoint_want_rails(struct endpoint *endpoint, nanos since);

/* Whether frames wait for a rail or an acknowledgement. */
bool endpoint_has_output(const struct endpoint *endpoint);

/* Whether the peer may have missed some of the application's data. Afterwards all such frames are in transmit
 * buffers. */
bool endpoint_has_undelivered(struct endpoint *endpoint);

/* Whether the application may have more copied for this peer. If not, it sees to it that room comes. */
bool endpoint_has_room(struct endpoint *endpoint);
