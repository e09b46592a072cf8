/* The descriptor of rh_descriptor(): an epoll set that holds the data plane's own, and a signal for all that
 * no socket shows. The signal is brought up to date whenever the lock is let go, so there is no moment at
 * which something waits and the descriptor is not readable. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

struct beacon {
    int epoll; /* -1 until the application asks for it */
    int signal;
    bool lit;
    uint64_t news_seen; /* by rh_poll() without a timeout */
};

void beacon_update(rh_context *rh);
void beacon_free(struct beacon *beacon);
