/* What the kinds of request have in common while they are under way with a peer: their place in the endpoint,
 * and their end. */
#pragma once

#include "dataplane/core/endpoint.h"

/* Ties a request to its endpoint, where a flush waits for it or does not. */
void operation_enter(struct endpoint *endpoint, struct request *request, bool flushable);

/* The unfinished request that a frame from this endpoint names, or NULL. */
struct request *operation_find(struct endpoint *endpoint, uint64_t id);

/* Finishes a moving request if nothing is left to move or to acknowledge. */
void operation_check(struct request *request);
void operation_unhold(struct request *request);

/* Gives back what the request has and completes it, with `status` unless that is RH_OK. No frame may hold
 * it. */
void operation_finish(struct request *request, rh_status status);

rh_status operation_status_of(enum refusal refusal);

/* Records a refusal, unless the request has failed already. */
void operation_refuse(struct request *request, enum refusal refusal);

/* Records that its own memory gave a fault. */
void operation_fault(struct request *request) COLD;

/* Keeps a failure for the flushes that it concerns. RH_OK is none. */
void operation_note_unreported(struct endpoint *endpoint, rh_status status, enum refusal refusal);
