/* Cuts large transfers into fragments and shares them among an endpoint's rails.
 *
 * A rail gets a fragment only when its link has taken the last one, so unequal rails balance themselves. Each
 * rail's speed is measured from its acknowledgements, for two refinements: a fragment takes about the same
 * time on any rail, which bounds how long a small message waits behind it, and the last bytes of a transfer
 * are shared so that all rails finish together. */
#pragma once

#include "dataplane/core/endpoint.h"

/* Queues the bytes at the request's bulk cursor. */
void stripe_add(struct request *request);

/* Gives out fragments and writes them, for as long as rails have room. */
void stripe(struct endpoint *endpoint);

void stripe_note_given(struct rail *rail, size_t bytes);
void stripe_note_acknowledged(struct rail *rail, size_t bytes);

static inline bool stripe_has_work(const struct endpoint *endpoint)
{
    return !list_empty(&endpoint->rails.bulk) || !list_empty(&endpoint->rails.resend);
}
