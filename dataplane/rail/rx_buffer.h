/* Where incoming bytes wait, and how far a rail has come with the frame that it is reading. */
#pragma once

#include "dataplane/core/request.h"

enum { INBOX_SIZE = 128 << 10 };

/* Messages that wait in place for their handlers share it with the data plane. */
struct inbox {
    size_t users;
    uint8_t bytes[INBOX_SIZE];
};

/* The frame being read, and where its payload goes. Whoever begins a frame sets that up. */
struct landing {
    struct frame frame;
    bool active;
    uint64_t left; /* of the payload */

    struct layout *memory;
    uint64_t position;
    uint64_t room; /* payload beyond this is dropped */

    struct layout own;       /* for `memory` to point at */
    struct request *request; /* held until the frame ends */
    struct arrival *arrival;
    struct list in_region;
    uint64_t region_serial;
    enum refusal refusal;
};

struct intake {
    struct landing landing;
    uint8_t *stub; /* the start of a frame, too short to begin with */
    size_t stub_size;
    bool expects_long; /* the last frame was */
};

static inline void inbox_release(struct dataplane *dp, struct inbox *inbox)
{
    if (inbox && --inbox->users == 0)
        pool_give(&dp->pool, inbox, sizeof *inbox);
}
