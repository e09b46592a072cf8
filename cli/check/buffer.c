#include "cli/check/buffer.h"

#include "base/compiler.h"

#include <string.h>

enum { BLOCKS_MAX = 64 };

/* The number of blocks divides the length, so both small and large blocks occur. */
static rh_layout strided(uint8_t *memory, size_t length)
{
    size_t count = BLOCKS_MAX;
    while (length % count)
        count--;
    return rh_strided(memory, length / count, 2 * (length / count), count);
}

/* The pieces are uneven, include an empty one, and run backwards through memory. */
static rh_layout scattered(struct iovec pieces[BUFFER_PIECES], uint8_t *memory, size_t length)
{
    const size_t cuts[BUFFER_PIECES + 1] = {0,          length / 64,         length / 3,
                                            length / 3, length - length / 8, length};
    for (int i = 0; i < BUFFER_PIECES; i++)
        pieces[i] = (struct iovec){memory + 2 * (length - cuts[i + 1]), cuts[i + 1] - cuts[i]};
    return rh_iovec(pieces, BUFFER_PIECES);
}

void buffer_shape(struct buffer *buffer, enum shape shape, uint8_t *memory, size_t length)
{
    if (shape == SHAPE_STRIDED)
        buffer->layout = strided(memory, length);
    else if (shape == SHAPE_IOVEC)
        buffer->layout = scattered(buffer->pieces, memory, length);
    else
        buffer->layout = rh_buffer(memory, length);
}

static struct iovec piece_at(const rh_layout *layout, size_t index)
{
    if (layout->pieces)
        return layout->pieces[index];
    return (struct iovec){(uint8_t *)layout->base + index * layout->stride, layout->length};
}

rh_remote buffer_remote(const struct buffer *buffer, rh_key key, const uint8_t *base,
                        rh_extent extents[BUFFER_PIECES])
{
    const rh_layout *layout = &buffer->layout;
    if (!layout->pieces)
        return rh_remote_strided(key, (uint64_t)((const uint8_t *)layout->base - base), layout->length,
                                 layout->stride, layout->count);
    for (int i = 0; i < BUFFER_PIECES; i++)
        extents[i] = (rh_extent){(uint64_t)((const uint8_t *)buffer->pieces[i].iov_base - base),
                                 buffer->pieces[i].iov_len};
    return rh_remote_extents(key, extents, BUFFER_PIECES);
}

void buffer_fill(const struct buffer *buffer, const uint8_t *bytes, size_t length)
{
    for (size_t i = 0, done = 0; i < buffer->layout.count; i++) {
        struct iovec piece = piece_at(&buffer->layout, i);
        size_t part = MIN(piece.iov_len, length - done);
        memcpy(piece.iov_base, bytes + done, part);
        done += part;
    }
}

bool buffer_holds(const struct buffer *buffer, const uint8_t *bytes, size_t length)
{
    size_t done = 0;
    for (size_t i = 0; i < buffer->layout.count; i++) {
        struct iovec piece = piece_at(&buffer->layout, i);
        size_t part = MIN(piece.iov_len, length - done);
        if (memcmp(piece.iov_base, bytes + done, part) != 0)
            return false;
        done += part;
    }
    return done == length;
}
