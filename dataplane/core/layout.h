/* A run of bytes that is spread over an address space: this process's memory, or the offsets of a region. Any
 * byte can be found from its position in the run, since fragments arrive in any order. A layout owns its list
 * of pieces, which comes from a pool. */
#pragma once

#include "base/containers/iov_iter.h"
#include "base/containers/pool.h"

#include <railhead.h>
#include <stdbool.h>

enum { LAYOUT_PIECE_SIZE = sizeof(struct iovec) + sizeof(uint64_t) };

/* Blocks that start `stride` apart, or else `pieces`, none of them empty. One block is a plain buffer. */
struct layout {
    uint64_t total;
    uint64_t base;
    uint64_t block;
    uint64_t stride;
    struct iovec *pieces; /* followed by the position just after each */
    size_t count;         /* of pieces */
    size_t capacity;      /* of the list */
    bool guarded;         /* see guard.h */
};

static inline struct layout layout_range(uint64_t base, uint64_t length)
{
    return (struct layout){.total = length, .base = base, .block = length};
}

/* The same in place, field by field, since a wide copy of fields that were just stored has to wait for them.
 */
static inline void layout_set_range(struct layout *layout, uint64_t base, uint64_t length)
{
    layout->total = length;
    layout->base = base;
    layout->block = length;
    layout->stride = 0;
    layout->pieces = NULL;
    layout->count = 0;
    layout->capacity = 0;
    layout->guarded = false;
}

static inline struct layout layout_buffer(const void *base, size_t length)
{
    return layout_range((uintptr_t)base, length);
}

static inline bool layout_is_plain(const struct layout *layout)
{
    return layout->block >= layout->total;
}

static inline void *layout_pointer(uint64_t address)
{
    return iov_offset(NULL, address);
}

/* False if the size or the last address does not fit in 64 bits. */
bool layout_strided(struct layout *layout, uint64_t base, uint64_t block, uint64_t stride, uint64_t count);

/* Starts a list with room for `capacity` pieces; false if memory ran out. */
bool layout_list(struct layout *layout, struct pool *pool, size_t capacity);

/* Adds a piece, joined to the one before if they touch. False on overflow. */
bool layout_add(struct layout *layout, uint64_t address, uint64_t length);

/* Passes the list to a new owner. Field by field, so that a layout which was just made stays in registers. */
static inline void layout_move(struct layout *to, struct layout *from)
{
    to->total = from->total;
    to->base = from->base;
    to->block = from->block;
    to->stride = from->stride;
    to->pieces = from->pieces;
    to->count = from->count;
    to->capacity = from->capacity;
    to->guarded = from->guarded;
    from->pieces = NULL;
}

/* Makes a call that is not inlined with a copy of a layout, whose list it may take over. Given the layout's
 * own address, it would keep all of the caller's variables around it out of registers. */
#define LAYOUT_PASS(copy, original, call)                                                                    \
    ({                                                                                                       \
        struct layout copy;                                                                                  \
        layout_move(&(copy), original);                                                                      \
        rh_status status_ = (call);                                                                          \
        (original)->pieces = (copy).pieces;                                                                  \
        status_;                                                                                             \
    })

static inline void layout_free(struct layout *layout, struct pool *pool)
{
    if (layout->pieces)
        pool_give(pool, layout->pieces, layout->capacity * LAYOUT_PIECE_SIZE);
    layout->pieces = NULL;
}

/* The address of the lowest byte, and the one just after the highest. */
uint64_t layout_start(const struct layout *layout);
uint64_t layout_end(const struct layout *layout);

/* On average. */
uint64_t layout_piece_length(const struct layout *layout);

/* Whether the pieces are so small that copying them beats handing them to the kernel one by one. */
bool layout_is_fine(const struct layout *layout);

/* Goes through the `length` bytes from `position`, which must lie within the layout. */
struct iov_iter layout_iter(const struct layout *layout, uint64_t position, uint64_t length);

void layout_read(const struct layout *layout, uint64_t position, void *to, size_t length);
void layout_write(const struct layout *layout, uint64_t position, const void *from, size_t length);
