#include "dataplane/rail/tx_buffer.h"

#include "dataplane/core/endpoint.h"
#include "dataplane/core/guard.h"
#include "dataplane/core/operation.h"

struct tx_buffer *tx_buffer_new(struct endpoint *endpoint, size_t capacity)
{
    struct tx_buffer *buffer = endpoint_keep(endpoint, sizeof *buffer + capacity);
    if (!buffer)
        return NULL;
    *buffer = (struct tx_buffer){.capacity = capacity};
    list_init(&buffer->node);
    return buffer;
}

void tx_buffer_set_payload(struct tx_buffer *buffer, struct request *owner, uint64_t position, size_t length)
{
    buffer->payload = length;
    buffer->owner = owner;
    buffer->position = position;
    owner->holds++;
}

enum copy_outcome tx_buffer_copy(struct endpoint *endpoint, struct tx_buffer *buffer)
{
    if (buffer->copy)
        return COPY_MADE;
    buffer->copy = endpoint_keep(endpoint, buffer->payload);
    if (!buffer->copy)
        return COPY_NO_MEMORY;
    bool read = guard_read(&buffer->owner->memory, buffer->position, buffer->copy, buffer->payload);
    return read ? COPY_MADE : COPY_FAULT;
}

bool tx_buffer_detach(struct endpoint *endpoint, struct tx_buffer *buffer)
{
    struct request *owner = buffer->owner;
    if (tx_buffer_copy(endpoint, buffer) != COPY_MADE)
        return false;
    buffer->owner = NULL;
    operation_unhold(owner);
    return true;
}

static void detach_listed(struct list *buffers, struct request *owner)
{
    list_for_each (buffer, buffers, struct tx_buffer, node)
        if (buffer->owner == owner && !tx_buffer_detach(owner->endpoint, buffer))
            endpoint_fail_no_memory(owner->endpoint);
}

/* Only closing the link stops the peer from reading. The frames go again on another rail, from their
 * copies. */
static void revoke_references(struct rail *rail, const struct request *owner)
{
    list_for_each (buffer, &rail->kept, struct tx_buffer, node)
        if (buffer->owner == owner && buffer->by_reference)
            rail_revoke(rail);
}

void tx_buffer_detach_all(struct request *owner)
{
    list_for_each (rail, &owner->endpoint->rails.all, struct rail, node) {
        revoke_references(rail, owner);
        detach_listed(&rail->kept, owner);
    }
    detach_listed(&owner->endpoint->rails.resend, owner);
}

NOINLINE void tx_buffer_free(struct endpoint *endpoint, struct tx_buffer *buffer)
{
    struct request *owner = buffer->owner;
    list_remove(&buffer->node);
    if (UNLIKELY(buffer == endpoint->rails.stuck.buffer))
        endpoint->rails.stuck.buffer = NULL;
    if (buffer->copy)
        endpoint_unkeep(endpoint, buffer->copy, buffer->payload);
    endpoint_unkeep(endpoint, buffer, sizeof *buffer + buffer->capacity);
    if (owner)
        operation_unhold(owner);
}

void tx_buffer_free_all(struct endpoint *endpoint, struct list *buffers)
{
    list_for_each (buffer, buffers, struct tx_buffer, node)
        tx_buffer_free(endpoint, buffer);
}

size_t tx_buffer_gather(const struct tx_buffer *buffer, struct iovec *pieces, size_t capacity, bool *whole)
{
    size_t count = 0;
    size_t at = buffer->written;
    if (at < buffer->used) {
        pieces[count++] = (struct iovec){(void *)(buffer->bytes + at), buffer->used - at};
        at = buffer->used;
    }
    *whole = at == tx_buffer_size(buffer);
    if (*whole)
        return count;

    struct layout copy = layout_buffer(buffer->copy, buffer->payload);
    size_t done = at - buffer->used;
    struct iov_iter iter =
        buffer->copy ? layout_iter(&copy, done, buffer->payload - done)
                     : layout_iter(&buffer->owner->memory, buffer->position + done, buffer->payload - done);
    count += iov_iter_gather(&iter, pieces + count, capacity - count);
    *whole = iter.left == 0;
    return count;
}

/* Reads the frame at `at`, and returns where the next one starts. */
static size_t step(const struct tx_buffer *buffer, size_t at, struct frame *frame)
{
    int header = frame_decode(frame, buffer->bytes + at, buffer->used - at);
    return at + (size_t)header + frame->iov_size + frame->length;
}

static size_t after_counted(const struct tx_buffer *buffer, size_t count)
{
    size_t at = buffer->start;
    for (struct frame frame; count; count -= frame_is_counted(&frame))
        at = step(buffer, at, &frame);
    return at;
}

void tx_buffer_rewind(struct tx_buffer *buffer, size_t count)
{
    buffer->start = after_counted(buffer, count);
    buffer->written = buffer->start;
    buffer->by_reference = false;
    buffer->frames -= count;
}

bool tx_buffer_has_data(const struct tx_buffer *buffer, size_t skip)
{
    for (size_t at = after_counted(buffer, skip); at < buffer->used;) {
        struct frame frame;
        at = step(buffer, at, &frame);
        if (frame.flags & FRAME_OF_TEAM)
            continue;
        if (frame.kind == FRAME_MESSAGE || frame.kind == FRAME_RTS || frame.kind == FRAME_PUT ||
            frame.kind == FRAME_ATOMIC || (frame.kind == FRAME_DATA && frame.flags & FRAME_BULK))
            return true;
    }
    return false;
}
