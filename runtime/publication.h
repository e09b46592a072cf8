/* The public calls for published values and the fence, which the control plane carries out. */
#pragma once

#include <railhead.h>

/* The answer to a lookup; the lock is held. */
void publication_found(rh_context *rh, uint64_t ticket, const void *value, size_t length,
                       const rh_error *why);
