/* The target's side of puts, gets and atomics. Every frame is checked against its region by itself, and
 * answered by itself. An answer is a kept frame like any other, so after a failure it is sent again and
 * never worked out again. Those that return a bool give false if the peer broke the protocol. */
#pragma once

#include "dataplane/core/endpoint.h"

/* The next two in one, for a whole, plain put that is allowed. False if it did nothing. */
bool serve_put_short_cut(struct endpoint *endpoint, const struct frame *frame, const uint8_t *payload);

bool serve_begin_put(struct endpoint *endpoint, struct landing *landing, const uint8_t *shape);
void serve_finish_put(struct endpoint *endpoint, struct landing *landing);
bool serve_get(struct endpoint *endpoint, const struct frame *frame, const uint8_t *shape);
void serve_flush(struct endpoint *endpoint, const struct frame *frame);
bool serve_atomic(struct endpoint *endpoint, const struct frame *frame);

void serve_end(struct request *serve);

void serve_refuse(struct endpoint *endpoint, uint64_t id, uint64_t length, enum refusal refusal);
