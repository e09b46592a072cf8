/* How a session ends: by a final status, or because this process leaves. Either way every operation with the
 * peer completes once, and the peer's whole messages can still be received. */
#pragma once

#include "dataplane/core/endpoint.h"

/* Closes a failed endpoint's rails and fails its operations. */
void close_endpoint(struct endpoint *endpoint);

/* Takes the next step of leaving, if the last one is done. */
void close_continue(struct endpoint *endpoint);

void close_take_goodbye(struct endpoint *endpoint);
