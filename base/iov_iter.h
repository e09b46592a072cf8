/* A place in a list of pieces of memory, which a link fills or empties from the front. */
#pragma once

#include "base/compiler.h"

#include <sys/uio.h>

struct spread {
    const struct iovec *piece;
    size_t used; /* of that piece */
    size_t left; /* in all of them */
};

static inline struct spread spread_over(const struct iovec *pieces, size_t count)
{
    struct spread spread = {.piece = pieces};
    for (size_t i = 0; i < count; i++)
        spread.left += pieces[i].iov_len;
    return spread;
}

/* Steps over neighbouring bytes, at most `most`, and returns them. Some must be left. */
static inline struct iovec spread_take(struct spread *spread, size_t most)
{
    for (; spread->used == spread->piece->iov_len; spread->piece++)
        spread->used = 0;
    struct iovec taken = {(char *)spread->piece->iov_base + spread->used,
                          MIN(most, spread->piece->iov_len - spread->used)};
    spread->used += taken.iov_len;
    spread->left -= taken.iov_len;
    return taken;
}
