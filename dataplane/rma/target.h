/* The target's side of puts, gets and atomics. Every frame is checked against its region by itself, and
 * answered by itself. An answer is a kept frame like any other, so after a failure it is sent again and never
 * worked out again. Those that return a bool give false if the peer broke the protocol. */
#pragma once

#include "dataplane/core/endpoint.h"

/* The next two in one, for a whole, plain put that is allowed. False if it did nothing. */
bool rma_target_put_fast_path(struct endpoint *endpoint, const struct frame *frame, const uint8_t *payload);

bool rma_target_begin_put(struct endpoint *endpoint, struct rx_frame *rx_frame, const uint8_t *remote_iov);
void rma_target_finish_put(struct endpoint *endpoint, struct rx_frame *rx_frame);
bool rma_target_get(struct endpoint *endpoint, const struct frame *frame, const uint8_t *remote_iov);
void rma_target_flush(struct endpoint *endpoint, const struct frame *frame);
bool rma_target_atomic(struct endpoint *endpoint, const struct frame *frame, const uint8_t *arrays);

void rma_target_end(struct request *get_reply);

/* Refuses the part of a reply to a get that is in no frame yet. */
void rma_target_stop(struct request *get_reply, enum refusal refusal);

bool rma_target_cancel_get(struct endpoint *endpoint, const struct frame *frame);
