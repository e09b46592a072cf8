#include "dataplane/core/remote_iov.h"

#include "base/compiler.h"
#include "base/cursor.h"

uint64_t remote_iov_plan(struct frame *frame, const struct layout *remote, uint64_t position, uint64_t length)
{
    frame->iov_size = 0;
    if (layout_is_plain(remote)) {
        frame->offset = remote->base + position;
        return length;
    }
    if (!remote->pieces) {
        frame->flags |= FRAME_STRIDED;
        frame->offset = remote->base + position / remote->block * remote->stride;
        frame->iov_size = FRAME_STRIDED_SIZE;
        return length;
    }
    frame->offset = 0;
    struct iov_iter iter = layout_iter(remote, position, length);
    for (; frame->iov_size < FRAME_IOV_MAX && iter.left; frame->iov_size += FRAME_EXTENT_SIZE)
        iov_iter_next(&iter);
    return length - iter.left;
}

NOINLINE void remote_iov_encode(const struct frame *frame, const struct layout *remote, uint64_t position,
                                uint64_t length, uint8_t *to)
{
    struct cursor out = cursor_over(to, frame->iov_size);
    if (frame->flags & FRAME_STRIDED) {
        cursor_put(&out, remote->block, 8);
        cursor_put(&out, remote->stride, 8);
        cursor_put(&out, position % remote->block, 8);
        return;
    }
    struct iov_iter iter = layout_iter(remote, position, length);
    while (out.left && iter.left) {
        struct iovec extent = iov_iter_next(&iter);
        cursor_put(&out, (uintptr_t)extent.iov_base, 8);
        cursor_put(&out, extent.iov_len, 8);
    }
}

static bool decode_strided(const struct frame *frame, struct cursor *in, uint64_t length,
                           struct layout *layout, uint64_t *skip)
{
    uint64_t block = cursor_get(in, 8);
    uint64_t stride = cursor_get(in, 8);
    *skip = cursor_get(in, 8);
    if (*skip >= block || length == 0 || *skip + length < length)
        return false;
    return layout_strided(layout, frame->offset, block, stride, (*skip + length - 1) / block + 1) &&
           layout_end(layout) <= frame->end_offset;
}

static bool decode_extents(const struct frame *frame, struct cursor *in, uint64_t base, struct layout *layout)
{
    while (in->left >= FRAME_EXTENT_SIZE) {
        uint64_t offset = cursor_get(in, 8);
        uint64_t length = cursor_get(in, 8);
        if (!remote_iov_is_within(offset, length, frame->end_offset) ||
            !layout_add(layout, base + offset, length))
            return false;
    }
    return true;
}

rh_status remote_iov_decode(const struct frame *frame, const uint8_t *remote_iov, uint64_t length,
                            uint64_t base, struct pool *pool, struct layout *layout, uint64_t *position)
{
    struct cursor in = cursor_over(remote_iov, frame->iov_size);
    *position = 0;
    *layout = layout_range(base + frame->offset, length);
    if (frame->iov_size == 0)
        return remote_iov_is_within(frame->offset, length, frame->end_offset) ? RH_OK : RH_PROTOCOL;

    bool sound;
    if (frame->flags & FRAME_STRIDED) {
        sound = decode_strided(frame, &in, length, layout, position);
        layout->base += base;
    } else if (layout_list(layout, pool, frame->iov_size / FRAME_EXTENT_SIZE)) {
        sound = decode_extents(frame, &in, base, layout) && layout->total == length;
    } else {
        return RH_NO_MEMORY;
    }
    if (sound && !in.failed && !in.left)
        return RH_OK;
    layout_free(layout, pool);
    return RH_PROTOCOL;
}
