/* What the rails' layer keeps: for one endpoint, and for the whole data plane. */
#pragma once

#include "base/channel.h"
#include "base/clock.h"
#include "base/containers/list.h"
#include "base/containers/map.h"

struct rail_set {
    struct list all;
    uint64_t pinned; /* the id of the rail to use while it works, or 0 */
    bool wanted;     /* the control plane has been asked for rails */
    bool ever_connected;
    uint64_t refused_until[RAIL_ID_SERIES];
    size_t rdma_count; /* of the rails that have their links; while there are any, TCP stands by */

    /* Going out. */
    struct rail *primary;
    uint32_t next_sent;
    bool tx_due;
    struct list parked; /* ordered transmit buffers without a primary rail */
    struct list resend; /* bulk transmit buffers from closed rails */
    struct list bulk;   /* requests with bytes for stripe() */
    struct {
        uint64_t round;
        size_t bytes; /* held back */
    } burst;
    struct list in_corked;

    /* Coming in. */
    uint32_t next_taken;
    bool in_ordered_frame;

    /* The oldest transmit buffer that a failed rail has left, until it has been delivered. */
    struct {
        const struct tx_buffer *buffer;
        nanos since;
        nanos resent_at;
        nanos resent_for; /* the time for which rails have been made, and have not delivered it */
    } stuck;
};

struct rail_space {
    struct list corked; /* endpoints that wait for dataplane_uncork() */
    uint64_t
        round; /* counts the calls of dataplane_uncork(): a second send within one round starts a burst */
    struct map probed_rails; /* by their group; see keepalive.h */
    struct list tallies;     /* see counters.c */
    struct rx_buffer *rx_buffer;
};
