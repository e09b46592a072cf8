#include "base/containers/iov_iter.h"

#include <string.h>

NOINLINE size_t iov_iter_gather(struct iov_iter *iter, struct iovec *pieces, size_t capacity)
{
    size_t count = 0;
    while (count < capacity && iter->left)
        pieces[count++] = iov_iter_next(iter);
    return count;
}

NOINLINE void iov_iter_read(struct iov_iter *iter, void *to, size_t length)
{
    for (size_t done = 0; done < length;) {
        struct iovec piece = iov_iter_take(iter, length - done);
        memcpy((char *)to + done, piece.iov_base, piece.iov_len);
        done += piece.iov_len;
    }
}

NOINLINE void iov_iter_write(struct iov_iter *iter, const void *from, size_t length)
{
    for (size_t done = 0; done < length;) {
        struct iovec piece = iov_iter_take(iter, length - done);
        memcpy(piece.iov_base, (const char *)from + done, piece.iov_len);
        done += piece.iov_len;
    }
}
