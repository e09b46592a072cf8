/* Reads a rail and takes its frames.
 *
 * Many small frames come in one read, into an inbox that all rails share, and are parsed in place. A long
 * payload goes from the link straight to where it belongs. A frame counts as taken, and has its effect,
 * only with its last byte. */
#pragma once

#include "dataplane/core/request.h"

struct rail;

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

/* Takes what the link has, up to a fair amount. */
void intake_read(struct rail *rail);

/* Takes all that it has. */
void intake_drain(struct rail *rail);

/* Forgets a frame that was half read; the peer will send it again. */
void intake_abandon(struct rail *rail);

bool intake_is_mid_frame(const struct rail *rail);

void inbox_release(struct dataplane *dp, struct inbox *inbox);
