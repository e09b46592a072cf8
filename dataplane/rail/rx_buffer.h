/* Where incoming bytes wait, and how far a rail has come with the frame that it is reading. */
#pragma once

#include "dataplane/core/request.h"

enum { RX_BUFFER_SIZE = 128 << 10 };

/* Messages that wait in place for their handlers share it with the data plane. */
struct rx_buffer {
    size_t users;
    uint8_t bytes[RX_BUFFER_SIZE];
};

/* The frame being read, and where its payload goes. Whoever begins a frame sets that up. */
struct rx_frame {
    struct frame frame;
    bool active;
    uint64_t left; /* of the payload */

    struct layout *memory;
    uint64_t position;
    uint64_t room; /* payload beyond this is dropped */

    struct layout own;       /* for `memory` to point at */
    struct request *request; /* held until the frame ends */
    struct unexpected *unexpected;
    struct notice *notice;
    struct list in_region;
    uint64_t region_serial;
    enum refusal refusal;
};

struct rx {
    struct rx_frame rx_frame;
    uint8_t *partial; /* the start of a frame, too short to begin with */
    size_t partial_size;
    bool expects_long; /* the last frame was */
};

static inline void rx_buffer_release(struct dataplane *dp, struct rx_buffer *rx_buffer)
{
    if (rx_buffer && --rx_buffer->users == 0)
        pool_give(&dp->pool, rx_buffer, sizeof *rx_buffer);
}
