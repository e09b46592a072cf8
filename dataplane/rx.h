/* Reads a rail and takes its frames.
 *
 * Many small frames come in one read, into a receive buffer that all rails share, and are parsed in place. A
 * long payload goes from the link straight to where it belongs. A frame counts as taken, and has its effect,
 * only with its last byte. */
#pragma once

#include <stdbool.h>

struct endpoint;
struct rx_frame;
struct rail;

/* Takes what the link has, up to a fair amount. */
void rx_read(struct rail *rail);

/* Takes all that it has. */
void rx_drain(struct rail *rail);

/* Forgets a frame that was half read; the peer will send it again. */
void rx_abandon(struct rail *rail);

/* Directs a data frame to its request. False if nothing had asked for it. */
bool rx_begin_data(struct endpoint *endpoint, struct rx_frame *rx_frame);
