/* The descriptor of rh_descriptor(): an epoll set that holds the data plane's own, and a signal for all that
 * no socket shows. The signal is brought up to date whenever the lock is let go, so there is no moment at
 * which something waits and the descriptor is not readable. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

struct wait_fd {
    int epoll; /* -1 until the application asks for it */
    int signal;
    bool lit;
    uint64_t seq_seen; /* by rh_poll() without a timeout */
};

void wait_fd_update(rh_context *rh);
void wait_fd_free(struct wait_fd *wait_fd);
