/* What is lost with a peer although its operation has completed: the messages that the library had copied or
 * taken over, and that the peer has not acknowledged. */
#pragma once

#include "dataplane/core/endpoint.h"

/* For an endpoint that is about to end. */
size_t loss_count_messages(const struct endpoint *endpoint);
