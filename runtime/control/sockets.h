/* Authenticated sockets for the application's own protocols. Those that come before an accept wait in a
 * backlog; while that is full, the control plane tells callers to try later. Guarded by the context's
 * lock. */
#pragma once

#include "base/containers/list.h"

#include <railhead.h>

enum { SOCKET_BACKLOG = 64 };

struct socket_backlog {
    struct {
        rh_peer peer;
        int fd;
    } waiting[SOCKET_BACKLOG]; /* oldest first */
    size_t count;
};

bool socket_is_welcome(const rh_context *rh, rh_peer peer);

/* Takes over the descriptor. The control operation's number is 0 on the side that was called. */
void socket_deliver(rh_context *rh, uint64_t number, rh_peer peer, int fd);

/* Fails the accepts that name this peer. */
void socket_end_peer(rh_context *rh, rh_peer peer, const rh_error *why);

void socket_backlog_free(struct socket_backlog *backlog);
