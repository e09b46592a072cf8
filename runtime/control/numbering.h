/* Giving a peer's number to the process that a URI names. */
#pragma once

#include <railhead.h>

/* As rh_peer_from_uri(). It runs on the event thread, so that the peer can neither come nor go meanwhile, and
 * takes the context's lock itself. */
rh_status peer_number_by_uri(rh_context *rh, const char *uri, rh_peer *peer, rh_error *why);
