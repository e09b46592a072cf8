/* Control messages on their way out, which are copies, and the bound on them; and what a flush must know of
 * those that have no other way to report. Guarded by the context's lock. */
#pragma once

#include "base/clock.h"
#include "base/containers/list.h"
#include "base/containers/map.h"

#include <railhead.h>

struct control_tx {
    size_t bytes;
    struct map by_target; /* what each has out, if anything */

    struct list quiet; /* control operations with no way to report, oldest first */
    uint64_t last_order;
    struct list losses;   /* of those, one for each peer */
    bool some_unlisted;   /* for want of memory */
    rh_error undelivered; /* the first, for rh_finalize() */
};

void control_tx_init(struct control_tx *control_tx);
void control_tx_free(struct control_tx *control_tx);

/* Waits for the quiet sends to `peer`, or to any with RH_ALL_PEERS, up to the one that had `last_order`. The
 * timeout counts from `began`. It lets the lock go. */
rh_status control_tx_await(rh_context *rh, rh_peer peer, uint64_t last_order, int timeout_ms, nanos began,
                           rh_error *why);

/* A loss is told every time, until its peer is removed or has come back. `why` is set only for a failure. */
rh_status control_tx_outcome(rh_context *rh, rh_peer peer, rh_error *why);
void control_tx_forget_peer(struct control_tx *control_tx, rh_peer peer);
