/* A position in bytes that lie in several pieces of memory: an array of iovecs, or blocks at a stride. */
#pragma once

#include "base/compiler.h"

#include <stdint.h>
#include <sys/uio.h>

struct iov_iter {
    struct iovec rest;        /* of the current piece */
    const struct iovec *next; /* NULL for blocks at a stride */
    size_t left;              /* in all pieces */
    size_t block;
    size_t gap; /* from the end of one block to the start of the next */
};

/* By integers, since the addresses may be offsets in another process's region. */
static inline void *iov_offset(const void *base, size_t offset)
{
    return (void *)((uintptr_t)base + offset); // NOLINT(performance-no-int-to-ptr)
}

static inline size_t iov_length(const struct iovec *pieces, size_t count)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += pieces[i].iov_len;
    return length;
}

static inline struct iov_iter iov_iter_over(const struct iovec *pieces, size_t count)
{
    return (struct iov_iter){.next = pieces, .left = iov_length(pieces, count)};
}

/* Steps over adjacent bytes, at most `most`, and returns them. Some must be left. */
static inline struct iovec iov_iter_take(struct iov_iter *iter, size_t most)
{
    while (!iter->rest.iov_len)
        iter->rest = iter->next ? *iter->next++
                                : (struct iovec){iov_offset(iter->rest.iov_base, iter->gap), iter->block};
    struct iovec taken = {iter->rest.iov_base, MIN(most, iter->rest.iov_len)};
    iter->rest =
        (struct iovec){iov_offset(taken.iov_base, taken.iov_len), iter->rest.iov_len - taken.iov_len};
    iter->left -= taken.iov_len;
    return taken;
}

static inline struct iovec iov_iter_next(struct iov_iter *iter)
{
    return iov_iter_take(iter, iter->left);
}

/* Steps over as much as `capacity` entries can describe, and returns how many it used. */
size_t iov_iter_gather(struct iov_iter *iter, struct iovec *pieces, size_t capacity);

/* These copy the next `length` bytes, which must be left. */
void iov_iter_read(struct iov_iter *iter, void *to, size_t length);
void iov_iter_write(struct iov_iter *iter, const void *from, size_t length);
