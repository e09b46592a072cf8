/* qemu-user has no process_vm_readv(), and the ring's tests read only their own process. This copies through
 * a pipe, so that an unreadable address is an error and not a signal. */
#include <errno.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

static size_t copy(const int ends[2], char *to, const char *from, size_t length)
{
    size_t done = 0;
    while (done < length) {
        ssize_t taken = write(ends[1], from + done, MIN(length - done, PIPE_BUF));
        if (taken <= 0 || read(ends[0], to + done, (size_t)taken) != taken)
            break;
        done += (size_t)taken;
    }
    return done;
}

/* The library gives both lists the same lengths. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the names in glibc are reserved
ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count, const struct iovec *from,
                         unsigned long from_count, unsigned long flags)
{
    if (pid != getpid() || to_count != from_count || flags) {
        errno = ENOSYS;
        return -1;
    }
    int ends[2];
    if (pipe(ends) < 0)
        return -1;
    size_t total = 0;
    for (size_t i = 0; i < to_count; i++) {
        size_t done = copy(ends, to[i].iov_base, from[i].iov_base, MIN(to[i].iov_len, from[i].iov_len));
        total += done;
        if (done < from[i].iov_len)
            break;
    }
    close(ends[0]);
    close(ends[1]);
    if (total > 0)
        return (ssize_t)total;
    errno = EFAULT;
    return -1;
}
