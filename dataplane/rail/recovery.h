/* Closing a rail without losing or repeating a frame.
 *
 * Each side first closes the link, which makes its count of frames taken final, and then sends that count in
 * a RAIL_FIN frame on every working rail, and on each new one, until it hears that the other side has it.
 * Exactly the frames after the other side's count are queued again. A rail that one side never had counts 0
 * there, and is refused from then on. */
#pragma once

#include "dataplane/core/endpoint.h"

/* Tells the control plane, and closes the link. The caller drops any frame that was half read. */
void recovery_close_broken(struct rail *rail);

/* For the closed rails, queues frames again and sends the RAIL_FIN frames that are due. */
void recovery_progress(struct endpoint *endpoint);

/* These give false if the frame is impossible. */
bool recovery_take_fin(struct rail *via, const struct frame *frame);
bool recovery_take_fin_ack(struct endpoint *endpoint, const struct frame *frame);

/* Closes the link, if that is not done. */
void recovery_close_link(struct rail *rail);
