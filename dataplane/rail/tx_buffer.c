#include "dataplane/rail/tx_buffer.h"

#include "dataplane/core/endpoint.h"
#include "dataplane/core/guard.h"
#include "dataplane/core/operation.h"

struct segment *segment_new(struct endpoint *endpoint, size_t capacity)
{
    struct segment *segment = endpoint_keep(endpoint, sizeof *segment + capacity);
    if (!segment)
        return NULL;
    *segment = (struct segment){.capacity = capacity};
    list_init(&segment->node);
    return segment;
}

void segment_borrow(struct segment *segment, struct request *lender, uint64_t position, size_t length)
{
    segment->payload = length;
    segment->lender = lender;
    segment->position = position;
    lender->holds++;
}

enum copy_outcome segment_copy(struct endpoint *endpoint, struct segment *segment)
{
    if (segment->copy)
        return COPY_MADE;
    segment->copy = endpoint_keep(endpoint, segment->payload);
    if (!segment->copy)
        return COPY_NO_MEMORY;
    bool read = guard_read(&segment->lender->memory, segment->position, segment->copy, segment->payload);
    return read ? COPY_MADE : COPY_FAULT;
}

bool segment_detach(struct endpoint *endpoint, struct segment *segment)
{
    struct request *lender = segment->lender;
    if (segment_copy(endpoint, segment) != COPY_MADE)
        return false;
    segment->lender = NULL;
    operation_unhold(lender);
    return true;
}

APART void segment_free(struct endpoint *endpoint, struct segment *segment)
{
    struct request *lender = segment->lender;
    list_remove(&segment->node);
    if (UNLIKELY(segment == endpoint->rails.stuck.segment))
        endpoint->rails.stuck.segment = NULL;
    if (segment->copy)
        endpoint_unkeep(endpoint, segment->copy, segment->payload);
    endpoint_unkeep(endpoint, segment, sizeof *segment + segment->capacity);
    if (lender)
        operation_unhold(lender);
}

void segment_free_all(struct endpoint *endpoint, struct list *segments)
{
    list_for_each (segment, segments, struct segment, node)
        segment_free(endpoint, segment);
}

size_t segment_gather(const struct segment *segment, struct iovec *pieces, size_t capacity, bool *whole)
{
    size_t count = 0;
    size_t at = segment->written;
    if (at < segment->used) {
        pieces[count++] = (struct iovec){(void *)(segment->bytes + at), segment->used - at};
        at = segment->used;
    }
    *whole = at == segment_size(segment);
    if (*whole)
        return count;

    struct layout copy = layout_buffer(segment->copy, segment->payload);
    size_t done = at - segment->used;
    struct iov_iter iter = segment->copy ? layout_iter(&copy, done, segment->payload - done)
                                         : layout_iter(&segment->lender->memory, segment->position + done,
                                                       segment->payload - done);
    count += iov_iter_gather(&iter, pieces + count, capacity - count);
    *whole = iter.left == 0;
    return count;
}

/* Reads the frame at `at`, and returns where the next one starts. */
static size_t step(const struct segment *segment, size_t at, struct frame *frame)
{
    int header = frame_decode(frame, segment->bytes + at, segment->used - at);
    return at + (size_t)header + frame->shape + frame->length;
}

static size_t after_counted(const struct segment *segment, size_t count)
{
    size_t at = segment->start;
    for (struct frame frame; count; count -= frame_is_counted(&frame))
        at = step(segment, at, &frame);
    return at;
}

void segment_rewind(struct segment *segment, size_t count)
{
    segment->start = after_counted(segment, count);
    segment->written = segment->start;
    segment->lent = false;
    segment->frames -= count;
}

bool segment_has_data(const struct segment *segment, size_t skip)
{
    for (size_t at = after_counted(segment, skip); at < segment->used;) {
        struct frame frame;
        at = step(segment, at, &frame);
        if (frame.kind == FRAME_MESSAGE || frame.kind == FRAME_ANNOUNCE || frame.kind == FRAME_PUT ||
            frame.kind == FRAME_ATOMIC || (frame.kind == FRAME_DATA && frame.flags & FRAME_BULK))
            return true;
    }
    return false;
}
