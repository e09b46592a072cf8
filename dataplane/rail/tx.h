/* An endpoint's ordered frames, and when they leave.
 *
 * They take one rail at a time, the lead, and are parked while there is none. The lead changes only when
 * every earlier ordered frame is acknowledged or parked again, so the receiver never sees them out of
 * order. A lone frame leaves at once; the rest of a burst is held back for one write. */
#pragma once

#include "dataplane/rail/rail.h"

/* Copies in a frame's header, and returns where the caller must put its shape and payload. NULL if memory
 * ran out, and then nothing has changed. */
uint8_t *output_copy(struct endpoint *endpoint, struct frame *frame);

/* Queues a frame whose shape and payload are `own` bytes, which the caller must put at `*to`, and then
 * the rest from the lender's memory at `position`. NULL if memory ran out. */
struct segment *output_borrow(struct endpoint *endpoint, struct frame *frame, size_t own,
                              struct request *lender, uint64_t position, uint8_t **to);

/* Queues a frame that the protocol cannot do without, to leave with the next write. */
void output_control(struct endpoint *endpoint, struct frame *frame);

/* The same, to leave at the next settling. */
void output_urgent(struct endpoint *endpoint, struct frame *frame);

/* The application has queued this many bytes. True if they were written at once, being alone. */
bool output_offer(struct endpoint *endpoint, size_t bytes);

/* Whether the next offer would be alone. */
bool output_is_calm(const struct endpoint *endpoint);

/* What is queued leaves at the next push, at the next settling, or now. */
void output_hold(struct endpoint *endpoint);
void output_hurry(struct endpoint *endpoint);
void output_write(struct endpoint *endpoint);

/* The block at the end of a rail (or of the parked frames, for NULL), with room for `size` more bytes. */
struct segment *output_block(struct endpoint *endpoint, struct rail *rail, size_t size);

/* Picks a lead if there is none and the order allows it, and gives it the parked frames. */
void output_elect(struct endpoint *endpoint);

/* Gives up the lead if another rail is clearly quicker. */
void output_review_lead(struct endpoint *endpoint);
