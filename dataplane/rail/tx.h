/* An endpoint's ordered frames, and when they leave.
 *
 * They all take the primary rail, and are parked while there is none. The primary rail changes only when
 * every earlier ordered frame is acknowledged or parked again, so the receiver never sees them out of order.
 * A lone frame leaves at once; the rest of a burst is corked, and shares one write. */
#pragma once

#include "dataplane/rail/rail.h"

/* Copies in a frame's header, and returns where the caller must put its remote iov and payload. NULL if
 * memory ran out, and then nothing has changed. */
uint8_t *tx_copy(struct endpoint *endpoint, struct frame *frame);

/* Queues a frame whose remote iov and payload are `own` bytes, which the caller must put at `*to`, and then
 * the rest from the owner's memory at `position`. NULL if memory ran out. */
struct tx_buffer *tx_zcopy(struct endpoint *endpoint, struct frame *frame, size_t own, struct request *owner,
                           uint64_t position, uint8_t **to);

/* Queues a frame that the protocol cannot do without, to leave with the next write. */
void tx_control(struct endpoint *endpoint, struct frame *frame);

/* The same for a frame that leaves with the deferred work. */
void tx_urgent(struct endpoint *endpoint, struct frame *frame);

/* The application has queued this many bytes. True if they were written at once, being alone. */
bool tx_offer(struct endpoint *endpoint, size_t bytes);

/* Whether the next offer would be alone. */
bool tx_is_idle(const struct endpoint *endpoint);

/* These make what is queued leave at the next dataplane_uncork(), with the deferred work, or now. */
void tx_cork(struct endpoint *endpoint);
void tx_schedule(struct endpoint *endpoint);
void tx_write(struct endpoint *endpoint);

/* Room for one frame at the end of a rail, or with NULL of the parked frames. The caller fills it before it
 * makes another call. NULL if memory ran out. */
uint8_t *tx_space(struct endpoint *endpoint, struct rail *rail, size_t size, bool counted);

/* Picks a primary rail if there is none and the order allows it, and gives it the parked frames. */
void tx_choose_primary(struct endpoint *endpoint);

/* Gives up the primary rail if another rail is clearly quicker. */
void tx_review_primary(struct endpoint *endpoint);
