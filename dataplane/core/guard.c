#include "dataplane/core/guard.h"

#include "base/containers/iov_iter.h"
#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BATCH_PIECES = 256 };

enum direction { FROM_PIECES, TO_PIECES };

static bool pass(const int ends[2], char *to, const char *from, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = write(ends[1], from + done, length - done);
        if (written <= 0 || read(ends[0], to + done, (size_t)written) != written)
            return false;
        done += (size_t)written;
    }
    return true;
}

/* For where a seccomp filter forbids the quicker way. */
static bool copy_by_pipe(const struct iovec *pieces, size_t count, char *bytes, enum direction direction)
{
    int ends[2];
    descriptor_reserve_standard();
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC))
        return false;
    ends[0] = descriptor_adopt(ends[0]);
    ends[1] = descriptor_adopt(ends[1]);
    bool copied = ends[0] >= 0 && ends[1] >= 0;
    for (const struct iovec *piece = pieces; copied && piece < pieces + count; bytes += piece++->iov_len)
        copied = direction == TO_PIECES ? pass(ends, piece->iov_base, bytes, piece->iov_len)
                                        : pass(ends, bytes, piece->iov_base, piece->iov_len);
    descriptor_close(ends[0]);
    descriptor_close(ends[1]);
    return copied;
}

/* The pieces are the calls' local side, which the kernel need not pin, so a device's memory works too. The
 * process is named by this thread, because its first may have ended. */
static bool copy_batch(const struct iovec *pieces, size_t count, struct iovec bytes, enum direction direction)
{
    pid_t thread = (pid_t)syscall(SYS_gettid);
    ssize_t copied = direction == TO_PIECES ? process_vm_readv(thread, pieces, count, &bytes, 1, 0)
                                            : process_vm_writev(thread, pieces, count, &bytes, 1, 0);
    if (copied < 0 && errno != EFAULT)
        return copy_by_pipe(pieces, count, bytes.iov_base, direction);
    return copied == (ssize_t)bytes.iov_len;
}

static COLD bool copy(struct iov_iter iter, char *bytes, enum direction direction)
{
    while (iter.left) {
        struct iovec pieces[BATCH_PIECES];
        size_t count = iov_iter_gather(&iter, pieces, BATCH_PIECES);
        size_t length = iov_length(pieces, count);
        if (!copy_batch(pieces, count, (struct iovec){bytes, length}, direction))
            return false;
        bytes += length;
    }
    return true;
}

bool guard_read(const struct layout *layout, uint64_t position, void *to, size_t length)
{
    if (UNLIKELY(layout->guarded))
        return copy(layout_iter(layout, position, length), to, FROM_PIECES);
    layout_read(layout, position, to, length);
    return true;
}

bool guard_write(const struct layout *layout, uint64_t position, const void *from, size_t length)
{
    if (UNLIKELY(layout->guarded))
        return copy(layout_iter(layout, position, length), (char *)from, TO_PIECES);
    layout_write(layout, position, from, length);
    return true;
}

/* The kernel adds 0 to it atomically. At worst that wakes a futex's waiter, who must expect as much. */
bool guard_probe_word(void *word)
{
    uint32_t unwatched = 0;
    long woken = syscall(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, NULL, word,
                         FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0x7ff));
    return woken >= 0 || errno != EFAULT;
}
