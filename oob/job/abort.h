/* This aborts the job. The abort floods the control connections: each rank sends it once to every neighbour,
 * also to the one that it heard it from. So a rank that has heard all its neighbours knows that it may
 * end. */
#pragma once

#include "oob/peer/peer.h"

struct aborting {
    int status; /* 0 until the job is aborted */
    bool asked; /* by this process, which is about to end */
    uint32_t origin;
    char *message;
    nanos deadline; /* for neighbours that do not answer */
    struct timer timer;
};

void abort_init(struct oob *oob);
void abort_take(struct peer *peer, const Wire__Abort *abort);
