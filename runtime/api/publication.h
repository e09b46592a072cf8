/* What the rest of the runtime needs of published values. Not under the context's lock. */
#pragma once

#include <railhead.h>

/* Waits until the server has answered for the values that it is to keep, and logs an error if it has not. */
void publication_deliver(rh_context *rh, int timeout_ms);
