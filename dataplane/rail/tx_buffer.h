/* Outgoing frames, as they are kept until acknowledged. A segment is either a block of whole frames that
 * were copied in, or one frame whose payload is borrowed from a request's memory. Segments belong to an
 * endpoint, and count against its share of data.replay_budget. */
#pragma once

#include "dataplane/core/request.h"

struct segment {
    struct list node;
    size_t frames;   /* counted ones */
    bool bulk;       /* one frame that may take any rail */
    bool lent;       /* the peer may be reading the payload where it is; see link.h */
    size_t start;    /* of the first frame that is still wanted */
    size_t written;  /* how far the current rail has come, through `bytes` and then the payload */
    size_t used;     /* of `bytes` */
    size_t capacity; /* of `bytes`; equal to `used` when a payload follows */

    size_t payload;
    struct request *lender; /* whose memory has the payload, at `position` */
    uint64_t position;
    uint8_t *copy; /* if there is one, the payload is taken from here */

    uint8_t bytes[];
};

static inline size_t segment_size(const struct segment *segment)
{
    return segment->used + segment->payload;
}

/* NULL if memory ran out. */
struct segment *segment_new(struct endpoint *endpoint, size_t capacity);

/* Ends the segment with a payload, and holds the lender for as long as it is needed. */
void segment_borrow(struct segment *segment, struct request *lender, uint64_t position, size_t length);

enum copy_outcome { COPY_MADE, COPY_NO_MEMORY, COPY_FAULT };

/* Copies the payload, unless that is done. One in guarded memory needs this before a rail gets it. */
enum copy_outcome segment_copy(struct endpoint *endpoint, struct segment *segment);

/* Copies the payload and lets the lender go, which may complete it. False if memory ran out. One that is
 * lent may be detached only if its rail is broken. */
bool segment_detach(struct endpoint *endpoint, struct segment *segment);

/* May complete the lender. */
void segment_free(struct endpoint *endpoint, struct segment *segment);
void segment_free_all(struct endpoint *endpoint, struct list *segments);

/* Describes what is not written yet, as far as `capacity` allows; `*whole` says whether that was all. */
size_t segment_gather(const struct segment *segment, struct iovec *pieces, size_t capacity, bool *whole);

/* Drops the first `count` counted frames, and makes the rest ready to be written again. */
void segment_rewind(struct segment *segment, size_t count);

/* Whether any frame after the first `skip` counted ones carries the application's data. */
bool segment_has_data(const struct segment *segment, size_t skip);
