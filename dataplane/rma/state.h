/* What puts, gets, atomics and flushes keep: for one endpoint, and for the whole data plane. */
#pragma once

#include "base/containers/list.h"
#include "base/containers/map.h"
#include "dataplane/core/unreported.h"

/* Puts, gets and atomics under way with one peer; the next is told "busy". */
enum { ACCESSES_AHEAD = 16384 };

struct rma_peer {
    /* As the initiator. */
    size_t accesses;
    size_t flushes_in_backlog;
    bool unflushed;     /* frames were sent that only a flush can confirm */
    bool notified_late; /* a put's notification was queued after a flush that covers it may have been */
    bool lost_data;     /* it ended without all that was sent, so every flush fails */

    struct map mapped; /* its regions that this process has mapped, by rkey */

    /* As the target. */
    struct map shared; /* the regions that it has been passed, by serial number, to the id of the rail */
    size_t get_replies;
    bool last_put_refused;
    enum refusal quiet_refusal; /* the first of an access without an id, since a flush was last answered */
};

struct rma_space {
    struct map regions;
    uint64_t regions_made;
    struct list allocated; /* the regions whose memory is the library's */
    size_t mapped_count;   /* of all peers' regions */
    struct {
        uint64_t puts;
        uint64_t gets;
        uint64_t atomics;
        uint64_t refusals;
        uint64_t bytes_put;
        uint64_t bytes_got;
    } served;             /* by rails */
    rh_error undelivered; /* the first thing that leaving could not deliver */
    rh_error unreported;  /* for a flush of all peers: the first failure that has no endpoint to keep it */
    struct unreported forgotten; /* and what endpoints that are freed had kept for single threads */
};
