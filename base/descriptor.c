#include "base/descriptor.h"

#include "base/containers/map.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* A socket is made and listed under one hold of the lock, so that no fork comes in between. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handlers = PTHREAD_ONCE_INIT;
static struct map listed;

static void lock_list(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&lock);
}

/* Only close(): shutdown() or epoll_ctl() would reach through to the parent's sockets. */
static void close_in_child(void)
{
    for (size_t at = 0; at < listed.capacity; at++) {
        if (listed.entries[at].value)
            close((int)listed.entries[at].key.first);
        listed.entries[at].value = NULL;
    }
    listed.count = 0;
    unlock_list();
}

static void install_fork_handlers(void)
{
    pthread_atfork(lock_list, unlock_list, close_in_child);
}

static bool is_standard(int fd)
{
    return fd >= 0 && fd <= STDERR_FILENO;
}

static int open_placeholder(void)
{
    int fd = open("/dev/null", O_PATH | O_CLOEXEC);
    return fd >= 0 ? fd : open("/", O_PATH | O_CLOEXEC);
}

/* Only open() takes a number if and only if it is free. */
void descriptor_reserve_standard(void)
{
    int number = errno;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        int placeholder = fcntl(fd, F_GETFD) < 0 && errno == EBADF ? open_placeholder() : -1;
        if (placeholder > STDERR_FILENO)
            close(placeholder);
    }
    errno = number;
}

/* For one that was adopted, or whose number the program closed just after the reserving. */
static int move_up(int fd)
{
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int number = errno;
    close(fd);
    descriptor_reserve_standard();
    errno = number;
    return moved;
}

/* A program that inetd has started holds its socket three times. */
static void close_standard_copies(int fd)
{
    struct stat own;
    struct stat other;
    if (fstat(fd, &own) || !S_ISSOCK(own.st_mode))
        return;
    for (int copy = STDIN_FILENO; copy <= STDERR_FILENO; copy++)
        if (copy != fd && !fstat(copy, &other) && other.st_dev == own.st_dev && other.st_ino == own.st_ino)
            close(copy);
}

static void begin_making(void)
{
    pthread_once(&fork_handlers, install_fork_handlers);
    lock_list();
    descriptor_reserve_standard();
}

static int finish_making(int fd)
{
    if (is_standard(fd))
        fd = move_up(fd);
    int number = errno;
    if (fd >= 0 && !map_put(&listed, map_key((uint64_t)fd, 0), &listed)) {
        close(fd);
        fd = -1;
        number = ENOMEM;
    }
    unlock_list();
    errno = number;
    return fd;
}

static void strike(int fd)
{
    map_remove(&listed, map_key((uint64_t)fd, 0));
    if (!listed.count)
        map_free(&listed);
}

int descriptor_socket(int family, int type)
{
    begin_making();
    return finish_making(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

int descriptor_accept(int listener, struct sockaddr *address, socklen_t *length)
{
    begin_making();
    return finish_making(accept4(listener, address, length, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

int descriptor_epoll(void)
{
    begin_making();
    return finish_making(epoll_create1(EPOLL_CLOEXEC));
}

int descriptor_event(void)
{
    begin_making();
    return finish_making(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
}

int descriptor_timer(void)
{
    begin_making();
    return finish_making(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
}

int descriptor_adopt(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) || fcntl(fd, F_SETFD, FD_CLOEXEC)) {
        descriptor_close(fd);
        return -1;
    }
    close_standard_copies(fd);
    begin_making();
    return finish_making(fd);
}

void descriptor_disown(int fd)
{
    lock_list();
    strike(fd);
    unlock_list();
}

void descriptor_close(int fd)
{
    if (fd < 0)
        return;
    int number = errno;
    lock_list();
    strike(fd);
    close(fd);
    unlock_list();
    errno = number;
}
