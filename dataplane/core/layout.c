#include "dataplane/core/layout.h"

#include "base/copy.h"

enum { FINE_PIECE = 512 };

bool layout_strided(struct layout *layout, uint64_t base, uint64_t block, uint64_t stride, uint64_t count)
{
    uint64_t total;
    uint64_t end_offset;
    if (__builtin_mul_overflow(block, count, &total))
        return false;
    *layout = layout_range(base, total);
    if (total == 0)
        return true;
    if (__builtin_mul_overflow(stride, count - 1, &end_offset) ||
        __builtin_add_overflow(end_offset, block, &end_offset) ||
        __builtin_add_overflow(end_offset, base, &end_offset))
        return false;
    if (stride != block) {
        layout->block = block;
        layout->stride = stride;
    }
    return true;
}

bool layout_list(struct layout *layout, struct pool *pool, size_t capacity)
{
    size_t size;
    *layout = (struct layout){.capacity = capacity};
    if (!__builtin_mul_overflow(capacity, LAYOUT_PIECE_SIZE, &size))
        layout->pieces = pool_take(pool, size);
    return layout->pieces;
}

static uint64_t *piece_ends(const struct layout *layout)
{
    return (uint64_t *)(layout->pieces + layout->capacity);
}

static uint64_t piece_limit(const struct layout *layout, size_t index)
{
    return (uintptr_t)layout->pieces[index].iov_base + layout->pieces[index].iov_len;
}

bool layout_add(struct layout *layout, uint64_t address, uint64_t length)
{
    if (length == 0)
        return true;
    if (address + length < address || __builtin_add_overflow(layout->total, length, &layout->total))
        return false;
    if (layout->count == 0 || piece_limit(layout, layout->count - 1) != address)
        layout->pieces[layout->count++] = (struct iovec){layout_pointer(address), 0};
    layout->pieces[layout->count - 1].iov_len += length;
    piece_ends(layout)[layout->count - 1] = layout->total;

    /* A list that comes to one piece is a plain buffer too. */
    layout->base = (uintptr_t)layout->pieces[0].iov_base;
    layout->block = layout->count == 1 ? layout->total : 0;
    return true;
}

uint64_t layout_start(const struct layout *layout)
{
    uint64_t start = layout->base;
    for (size_t index = 1; index < layout->count; index++)
        start = MIN(start, (uintptr_t)layout->pieces[index].iov_base);
    return start;
}

uint64_t layout_end(const struct layout *layout)
{
    if (layout_is_plain(layout))
        return layout->base + layout->total;
    if (!layout->pieces)
        return layout->base + (layout->total / layout->block - 1) * layout->stride + layout->block;
    uint64_t end_offset = 0;
    for (size_t index = 0; index < layout->count; index++)
        end_offset = MAX(end_offset, piece_limit(layout, index));
    return end_offset;
}

uint64_t layout_piece_length(const struct layout *layout)
{
    return layout->pieces && !layout_is_plain(layout) ? layout->total / layout->count : layout->block;
}

bool layout_is_fine(const struct layout *layout)
{
    return !layout_is_plain(layout) && layout_piece_length(layout) < FINE_PIECE;
}

static size_t piece_holding(const struct layout *layout, uint64_t position)
{
    size_t low = 0;
    for (size_t high = layout->count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (piece_ends(layout)[middle] <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

NOINLINE struct iov_iter layout_iter(const struct layout *layout, uint64_t position, uint64_t length)
{
    struct iov_iter iter = {.left = length, .block = layout->block, .gap = layout->stride - layout->block};
    if (layout_is_plain(layout)) {
        iter.rest = (struct iovec){layout_pointer(layout->base + position), length};
    } else if (layout->pieces) {
        size_t index = piece_holding(layout, position);
        size_t rest = piece_ends(layout)[index] - position;
        iter.rest = (struct iovec){layout_pointer(piece_limit(layout, index) - rest), rest};
        iter.next = &layout->pieces[index + 1];
    } else {
        size_t offset = position % layout->block;
        uint64_t start = layout->base + position / layout->block * layout->stride;
        iter.rest = (struct iovec){layout_pointer(start + offset), layout->block - offset};
    }
    return iter;
}

void layout_read(const struct layout *layout, uint64_t position, void *to, size_t length)
{
    if (!layout_is_plain(layout)) {
        struct layout copy = *layout; /* for the reason given at LAYOUT_PASS */
        struct iov_iter iter = layout_iter(&copy, position, length);
        iov_iter_read(&iter, to, length);
    } else if (length) {
        copy_bytes(to, layout_pointer(layout->base + position), length);
    }
}

void layout_write(const struct layout *layout, uint64_t position, const void *from, size_t length)
{
    if (!layout_is_plain(layout)) {
        struct layout copy = *layout; /* for the reason given at LAYOUT_PASS */
        struct iov_iter iter = layout_iter(&copy, position, length);
        iov_iter_write(&iter, from, length);
    } else if (length) {
        copy_bytes(layout_pointer(layout->base + position), from, length);
    }
}
