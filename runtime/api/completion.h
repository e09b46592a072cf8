/* The parts of the waiting calls that the library also needs for itself. The context's lock is held. */
#pragma once

#include "runtime/api/awaited.h"

/* RH_OK once the flush has ended, however it went; otherwise RH_TIMEOUT or RH_NO_MEMORY. */
rh_status completion_await_flush(rh_context *rh, rh_peer peer, int timeout_ms);

/* If the wait is one for requests or for a queue, it says which and returns true. */
bool completion_describe(const struct wait *wait, struct awaited *awaited);
