/* The part of rh_flush() that the library also needs for itself. The context's lock is held. */
#pragma once

#include <railhead.h>

/* RH_OK once the flush has ended, however it went; otherwise RH_TIMEOUT or RH_NO_MEMORY. */
rh_status completion_await_flush(rh_context *rh, rh_peer peer, int timeout_ms);
