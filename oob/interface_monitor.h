/* This follows the host's interfaces while the job runs. When they change, the process listens anew, tells
 * the peers that it deals with, and lists its own paths to them again. */
#pragma once

#include "oob/peer/peer.h"

struct monitor {
    struct socket *socket; /* NULL if the kernel tells of no changes, so that they must be looked for */
    struct timer timer;
};

void monitor_start(struct oob *oob);
void monitor_stop(struct oob *oob);
