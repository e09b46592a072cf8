#include "dataplane/core/layout.h"

#include "base/copy.h"

#include "base/compiler.h"

#include <string.h>

enum { FINE_PIECE = 512 };

bool layout_strided(struct layout *layout, uint64_t base, uint64_t block, uint64_t stride, uint64_t count)
{
    uint64_t total;
    uint64_t reach;
    if (__builtin_mul_overflow(block, count, &total))
        return false;
    *layout = layout_range(base, total);
    if (total == 0)
        return true;
    if (__builtin_mul_overflow(stride, count - 1, &reach) || __builtin_add_overflow(reach, block, &reach) ||
        __builtin_add_overflow(reach, base, &reach))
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
    if (!__builtin_mul_overflow(capacity, sizeof *layout->pieces, &size))
        layout->pieces = pool_take(pool, size);
    return layout->pieces;
}

static uint64_t piece_start(const struct layout *layout, size_t index)
{
    return index ? layout->pieces[index - 1].end : 0;
}

static uint64_t piece_reach(const struct layout *layout, size_t index)
{
    return layout->pieces[index].address + (layout->pieces[index].end - piece_start(layout, index));
}

bool layout_add(struct layout *layout, uint64_t address, uint64_t length)
{
    if (length == 0)
        return true;
    if (address + length < address || __builtin_add_overflow(layout->total, length, &layout->total))
        return false;
    if (layout->count == 0 || piece_reach(layout, layout->count - 1) != address)
        layout->pieces[layout->count++].address = address;
    layout->pieces[layout->count - 1].end = layout->total;

    /* A list that comes to one piece is a plain buffer too. */
    layout->base = layout->pieces[0].address;
    layout->block = layout->count == 1 ? layout->total : 0;
    return true;
}

uint64_t layout_start(const struct layout *layout)
{
    uint64_t start = layout->base;
    for (size_t index = 1; index < layout->count; index++)
        start = MIN(start, layout->pieces[index].address);
    return start;
}

uint64_t layout_reach(const struct layout *layout)
{
    if (layout_is_plain(layout))
        return layout->base + layout->total;
    if (!layout->pieces)
        return layout->base + (layout->total / layout->block - 1) * layout->stride + layout->block;
    uint64_t reach = 0;
    for (size_t index = 0; index < layout->count; index++)
        reach = MAX(reach, piece_reach(layout, index));
    return reach;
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
        if (layout->pieces[middle].end <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

APART struct walk layout_walk(const struct layout *layout, uint64_t position, uint64_t length)
{
    struct walk walk = {layout, position, length, 0};
    if (!layout_is_plain(layout))
        walk.index = layout->pieces ? piece_holding(layout, position) : position / layout->block;
    return walk;
}

APART bool walk_next(struct walk *walk, rh_extent *stretch)
{
    if (walk->left == 0)
        return false;
    const struct layout *layout = walk->layout;
    uint64_t index = walk->index++;
    uint64_t start = layout->pieces ? piece_start(layout, index) : index * layout->block;
    uint64_t end = layout->pieces ? layout->pieces[index].end : start + layout->block;
    uint64_t address = layout->pieces ? layout->pieces[index].address : layout->base + index * layout->stride;

    *stretch = (rh_extent){address + (walk->position - start), MIN(walk->left, end - walk->position)};
    walk->position += stretch->length;
    walk->left -= stretch->length;
    return true;
}

APART size_t walk_gather(struct walk *walk, struct iovec *pieces, size_t capacity)
{
    size_t count = 0;
    for (rh_extent stretch; count < capacity && walk_next(walk, &stretch);)
        pieces[count++] = (struct iovec){layout_pointer(stretch.offset), stretch.length};
    return count;
}

static APART void pack(struct walk walk, char *to)
{
    for (rh_extent stretch; walk_next(&walk, &stretch); to += stretch.length)
        memcpy(to, layout_pointer(stretch.offset), stretch.length);
}

static APART void unpack(struct walk walk, const char *from)
{
    for (rh_extent stretch; walk_next(&walk, &stretch); from += stretch.length)
        memcpy(layout_pointer(stretch.offset), from, stretch.length);
}

void layout_read(const struct layout *layout, uint64_t position, void *to, size_t length)
{
    if (!layout_is_plain(layout))
        pack(layout_walk(layout, position, length), to);
    else if (length)
        copy_bytes(to, layout_pointer(layout->base + position), length);
}

void layout_write(const struct layout *layout, uint64_t position, const void *from, size_t length)
{
    if (!layout_is_plain(layout))
        unpack(layout_walk(layout, position, length), from);
    else if (length)
        copy_bytes(layout_pointer(layout->base + position), from, length);
}
