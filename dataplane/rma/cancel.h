/* Giving up one put or get, without a word from the peer, which may be stalled.
 *
 * The request completes at once, and its memory is not touched again. The peer may still answer for frames
 * that have been made, so a request of the data plane's own takes its place: it has the same id on the wire,
 * drops the data of a get, and holds up a flush until the last answer has come. */
#pragma once

#include "dataplane/core/request.h"

/* For a put or a get in any state. False, with nothing done, if memory ran out. */
bool rma_cancel(struct request *request);
