/* These take the place of the C library's functions, for Railhead and for the libraries that it uses. Each
 * fails as its manual page says it may. Calls that cannot fail when used rightly, such as close(), are not
 * here. */
#include "fault.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

/* A sanitizer's own edition of a function comes before the C library's. */
#define FALLIBLE_IF(condition, kind, failure, number, name, parameters, ...)                                 \
    extern __typeof__(name) __interceptor_##name __attribute__((weak));                                      \
    __attribute__((visibility("default"))) __typeof__(failure) name parameters                               \
    {                                                                                                        \
        static __typeof__(name) *_Atomic real;                                                               \
        if (!real)                                                                                           \
            real = __interceptor_##name ? (void *)__interceptor_##name : dlsym(RTLD_NEXT, #name);            \
        if (!(condition) || !fault_strikes(kind, #name, __builtin_return_address(0)))                        \
            return real(__VA_ARGS__);                                                                        \
        errno = number;                                                                                      \
        return failure;                                                                                      \
    }

#define ALLOCATION(failure, ...) FALLIBLE_IF(true, FAULT_MEMORY, failure, ENOMEM, __VA_ARGS__)
#define SYSTEM_CALL(...) FALLIBLE_IF(true, FAULT_SYSTEM, __VA_ARGS__)
#define NO_LENGTH ((ssize_t)-1)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
/* clang-format off */
ALLOCATION(NULL, malloc, (size_t size), size)
ALLOCATION(NULL, calloc, (size_t count, size_t size), count, size)
ALLOCATION(NULL, realloc, (void *old, size_t size), old, size)
ALLOCATION(NULL, reallocarray, (void *old, size_t count, size_t size), old, count, size)
ALLOCATION(NULL, aligned_alloc, (size_t alignment, size_t size), alignment, size)
ALLOCATION((char *)NULL, strdup, (const char *text), text)
ALLOCATION((char *)NULL, strndup, (const char *text, size_t most), text, most)

SYSTEM_CALL(-1, EMFILE, socket, (int family, int type, int protocol), family, type, protocol)
SYSTEM_CALL(-1, EMFILE, accept4, (int fd, __SOCKADDR_ARG at, socklen_t *size, int flags), fd, at, size, flags)
SYSTEM_CALL(-1, EMFILE, epoll_create1, (int flags), flags)
SYSTEM_CALL(-1, EMFILE, eventfd, (unsigned count, int flags), count, flags)
SYSTEM_CALL(-1, EMFILE, timerfd_create, (clockid_t clock, int flags), clock, flags)
SYSTEM_CALL(-1, EMFILE, memfd_create, (const char *name, unsigned flags), name, flags)
SYSTEM_CALL(-1, EMFILE, pipe2, (int ends[2], int flags), ends, flags)
SYSTEM_CALL(-1, EMFILE, getifaddrs, (struct ifaddrs **list), list)
SYSTEM_CALL(-1, EMFILE, open, (const char *path, int flags, ...), path, flags, 0600)

SYSTEM_CALL(-1, EADDRINUSE, bind, (int fd, __CONST_SOCKADDR_ARG at, socklen_t size), fd, at, size)
SYSTEM_CALL(-1, EADDRINUSE, listen, (int fd, int backlog), fd, backlog)
SYSTEM_CALL(-1, EADDRNOTAVAIL, connect, (int fd, __CONST_SOCKADDR_ARG to, socklen_t size), fd, to, size)
SYSTEM_CALL(-1, ENOBUFS, getsockname, (int fd, __SOCKADDR_ARG at, socklen_t *size), fd, at, size)
SYSTEM_CALL(-1, ENOTCONN, getpeername, (int fd, __SOCKADDR_ARG at, socklen_t *size), fd, at, size)
SYSTEM_CALL(-1, ENOPROTOOPT, getsockopt, (int fd, int level, int name, void *value, socklen_t *size),
            fd, level, name, value, size)
SYSTEM_CALL(-1, ENOPROTOOPT, setsockopt, (int fd, int level, int name, const void *value, socklen_t size),
            fd, level, name, value, size)

SYSTEM_CALL(NO_LENGTH, ENOBUFS, send, (int fd, const void *bytes, size_t size, int flags), fd, bytes, size, flags)
SYSTEM_CALL(NO_LENGTH, ENOBUFS, sendmsg, (int fd, const struct msghdr *message, int flags), fd, message, flags)
SYSTEM_CALL(NO_LENGTH, ENOMEM, recv, (int fd, void *bytes, size_t size, int flags), fd, bytes, size, flags)
SYSTEM_CALL(NO_LENGTH, ENOMEM, recvmsg, (int fd, struct msghdr *message, int flags), fd, message, flags)
SYSTEM_CALL(NO_LENGTH, ENOMEM, read, (int fd, void *bytes, size_t size), fd, bytes, size)
SYSTEM_CALL(NO_LENGTH, ENOMEM, pread, (int fd, void *bytes, size_t size, off_t at), fd, bytes, size, at)
SYSTEM_CALL(NO_LENGTH, ENOSYS, getrandom, (void *bytes, size_t size, unsigned flags), bytes, size, flags)
SYSTEM_CALL(NO_LENGTH, EPERM, process_vm_readv,
            (pid_t pid, const struct iovec *own, size_t owns, const struct iovec *far, size_t fars, size_t flags),
            pid, own, owns, far, fars, flags)
SYSTEM_CALL(NO_LENGTH, EPERM, process_vm_writev,
            (pid_t pid, const struct iovec *own, size_t owns, const struct iovec *far, size_t fars, size_t flags),
            pid, own, owns, far, fars, flags)

SYSTEM_CALL(-1, ENOSPC, ftruncate, (int fd, off_t size), fd, size)
SYSTEM_CALL(-1, ENOMEM, fstat, (int fd, struct stat *facts), fd, facts)
SYSTEM_CALL(-1, ENOMEM, stat, (const char *path, struct stat *facts), path, facts)
SYSTEM_CALL(-1, ENAMETOOLONG, gethostname, (char *name, size_t size), name, size)
SYSTEM_CALL(-1, EINVAL, sched_getaffinity, (pid_t pid, size_t size, cpu_set_t *cpus), pid, size, cpus)
SYSTEM_CALL(MAP_FAILED, ENOMEM, mmap, (void *at, size_t size, int rights, int flags, int fd, off_t offset),
            at, size, rights, flags, fd, offset)
SYSTEM_CALL(-1, EINTR, epoll_wait, (int fd, struct epoll_event *events, int most, int timeout),
            fd, events, most, timeout)
SYSTEM_CALL(EAI_MEMORY, ENOMEM, getaddrinfo,
            (const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found),
            host, port, hints, found)
SYSTEM_CALL(EAGAIN, EAGAIN, pthread_create,
            (pthread_t *thread, const pthread_attr_t *how, void *(*body)(void *), void *argument),
            thread, how, body, argument)

SYSTEM_CALL((FILE *)NULL, EMFILE, fopen, (const char *path, const char *mode), path, mode)
SYSTEM_CALL((char *)NULL, ENOENT, getcwd, (char *path, size_t size), path, size)
SYSTEM_CALL(NO_LENGTH, ENOMEM, readlink, (const char *path, char *target, size_t size), path, target, size)
SYSTEM_CALL(-1, ENOSPC, mkdir, (const char *path, mode_t mode), path, mode)
SYSTEM_CALL(-1, ENOSPC, rename, (const char *from, const char *to), from, to)
SYSTEM_CALL(0U, EMFILE, if_nametoindex, (const char *name), name)
SYSTEM_CALL(-1, ENOMEM, madvise, (void *at, size_t size, int advice), at, size, advice)
SYSTEM_CALL(-1, EINTR, poll, (struct pollfd *watched, nfds_t count, int timeout), watched, count, timeout)
SYSTEM_CALL(-1, ENOTCONN, shutdown, (int fd, int how), fd, how)
SYSTEM_CALL(EMFILE, EMFILE, getpwuid_r,
            (uid_t user, struct passwd *entry, char *room, size_t size, struct passwd **found),
            user, entry, room, size, found)

/* Only adding to a poll set takes the kernel's memory. */
FALLIBLE_IF(operation == EPOLL_CTL_ADD, FAULT_SYSTEM, -1, ENOSPC, epoll_ctl,
            (int set, int operation, int fd, struct epoll_event *event), set, operation, fd, event)
/* clang-format on */

/* ---- Those with further arguments, which a macro cannot pass on ---- */

static bool fails(enum fault_kind kind, const char *function, const void *caller, int number)
{
    if (!fault_strikes(kind, function, caller))
        return false;
    errno = number;
    return true;
}

#define FAILS(kind, number) fails(kind, __func__, __builtin_return_address(0), number)

#pragma GCC visibility push(default)

int asprintf(char **text, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    int length = FAILS(FAULT_MEMORY, ENOMEM) ? -1 : vasprintf(text, format, rest);
    va_end(rest);
    return length;
}

int dprintf(int fd, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    int length = FAILS(FAULT_SYSTEM, ENOSPC) ? -1 : vdprintf(fd, format, rest);
    va_end(rest);
    return length;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return FAILS(FAULT_SYSTEM, EINVAL) ? -1 : (int)syscall(SYS_ioctl, fd, request, argument);
}

int fcntl(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return FAILS(FAULT_SYSTEM, EINVAL) ? -1 : (int)syscall(SYS_fcntl, fd, command, argument);
}

#pragma GCC visibility pop
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
