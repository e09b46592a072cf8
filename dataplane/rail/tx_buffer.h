/* Outgoing frames, as they are kept until acknowledged. A transmit buffer is either a block of whole frames
 * that were copied in, or one frame whose payload stays in the memory of a request, its owner. Transmit
 * buffers belong to an endpoint, and count against its share of data.replay_budget. */
#pragma once

#include "dataplane/core/request.h"

struct tx_buffer {
    struct list node;
    size_t frames;     /* counted ones */
    uint64_t end;      /* its rail's count of frames given, after the last of them */
    bool bulk;         /* one frame that may take any rail */
    bool by_reference; /* the peer may be reading the payload where it is; see link.h */
    size_t start;      /* of the first frame that is still wanted */
    size_t written;    /* how far the current rail has come, through `bytes` and then the payload */
    size_t used;       /* of `bytes` */
    size_t capacity;   /* of `bytes`; equal to `used` when a payload follows */

    size_t payload;
    struct request *owner; /* whose memory has the payload, at `position` */
    uint64_t position;
    uint8_t *copy; /* if there is one, the payload is taken from here */

    uint8_t bytes[];
};

static inline size_t tx_buffer_size(const struct tx_buffer *buffer)
{
    return buffer->used + buffer->payload;
}

/* NULL if memory ran out. */
struct tx_buffer *tx_buffer_new(struct endpoint *endpoint, size_t capacity);

/* Ends the transmit buffer with a payload, and holds the owner for as long as it is needed. */
void tx_buffer_set_payload(struct tx_buffer *buffer, struct request *owner, uint64_t position, size_t length);

enum copy_outcome { COPY_MADE, COPY_NO_MEMORY, COPY_FAULT };

/* Copies the payload, unless that is done. One in guarded memory needs this before a rail gets it. */
enum copy_outcome tx_buffer_copy(struct endpoint *endpoint, struct tx_buffer *buffer);

/* Copies the payload and lets the owner go, which may complete it. False if memory ran out. One that goes by
 * reference may be detached only if its rail is broken. */
bool tx_buffer_detach(struct endpoint *endpoint, struct tx_buffer *buffer);

/* The same for all fragments of a request, which the caller holds. They must go out whole, and perhaps again.
 * If memory runs out, the endpoint fails. */
void tx_buffer_detach_all(struct request *owner);

/* May complete the owner. */
void tx_buffer_free(struct endpoint *endpoint, struct tx_buffer *buffer);
void tx_buffer_free_all(struct endpoint *endpoint, struct list *buffers);

/* Describes what is not written yet, as far as `capacity` allows; `*whole` says whether that was all. */
size_t tx_buffer_gather(const struct tx_buffer *buffer, struct iovec *pieces, size_t capacity, bool *whole);

/* Drops the first `count` counted frames, and makes the rest ready to be written again. */
void tx_buffer_rewind(struct tx_buffer *buffer, size_t count);

/* Whether any frame after the first `skip` counted ones carries the application's data. */
bool tx_buffer_has_data(const struct tx_buffer *buffer, size_t skip);
