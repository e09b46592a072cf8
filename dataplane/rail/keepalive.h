/* Which idle rails the kernel probes. Rails that take one way to one host share its fate, so only the first
 * of such a group has keepalives, and idle traffic grows with the hosts and not with their processes. If that
 * rail falls silent, the others are pinged. */
#pragma once

#include "base/clock.h"
#include "base/containers/list.h"

struct rail;

struct keepalive {
    struct list group; /* a ring of rails, with no head of its own */
    bool probed;
    nanos watched_since; /* from when on silence shows a fault; 0 while it does not */
};

void keepalive_join(struct rail *rail);

/* Before its link is closed. */
void keepalive_leave(struct rail *rail);

/* The rail has failed, and its path was last known to work at `since`. */
void keepalive_suspect_group(struct rail *rail, nanos since);
