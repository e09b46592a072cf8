#include "core/waitset.h"

#include "ep.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

bool waitset_offers(enum fi_wait_obj kind)
{
    return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD || kind == FI_WAIT_YIELD;
}

struct waitset waitset_make(struct domain *domain, enum fi_wait_obj kind)
{
    return (struct waitset){
        .domain = domain, .kind = kind == FI_WAIT_NONE ? FI_WAIT_NONE : FI_WAIT_FD, .epoll = -1};
}

static int watch(const struct waitset *waitset, int fd)
{
    return epoll_ctl(waitset->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) ? -errno
                                                                                                  : 0;
}

int waitset_watch_ep(struct ep *ep)
{
    int error = 0;
    struct waitset *waitset;
    LIST_FOREACH (waitset, &ep->domain->waitsets, node)
        error = error ? error : watch(waitset, rh_descriptor(ep->rh));
    return error;
}

void waitset_unwatch_ep(struct ep *ep)
{
    struct waitset *waitset;
    LIST_FOREACH (waitset, &ep->domain->waitsets, node)
        epoll_ctl(waitset->epoll, EPOLL_CTL_DEL, rh_descriptor(ep->rh), NULL);
}

void waitset_close(struct waitset *waitset)
{
    if (waitset->epoll < 0)
        return;
    LIST_REMOVE(waitset, node);
    if (waitset->wakeup_fd >= 0)
        close(waitset->wakeup_fd);
    close(waitset->epoll);
    waitset->epoll = -1;
}

/* Descriptors 0 to 2 are the program's to print to and to replace, even if it has closed them. */
static int above_standard(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

static int open_epoll(struct waitset *waitset)
{
    if (waitset->kind == FI_WAIT_NONE)
        return -FI_ENOSYS;
    if (waitset->epoll >= 0)
        return 0;
    waitset->epoll = above_standard(epoll_create1(EPOLL_CLOEXEC));
    if (waitset->epoll < 0)
        return -errno;
    LIST_INSERT_HEAD(&waitset->domain->waitsets, waitset, node);
    waitset->wakeup_fd = above_standard(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    int error = waitset->wakeup_fd < 0 ? -errno : watch(waitset, waitset->wakeup_fd);
    struct ep *ep;
    LIST_FOREACH (ep, &waitset->domain->eps, node)
        error = error ? error : watch(waitset, rh_descriptor(ep->rh));
    if (error)
        waitset_close(waitset);
    waitset->domain->has_waitset |= !error;
    return error;
}

int waitset_arm(struct waitset *waitset)
{
    int error = open_epoll(waitset);
    if (!error && !waitset->armed) {
        eventfd_read(waitset->wakeup_fd, &(eventfd_t){0});
        waitset->armed = true;
    }
    return error;
}

void waitset_wake(struct waitset *waitset)
{
    if (waitset->armed)
        eventfd_write(waitset->wakeup_fd, 1);
    waitset->armed = false;
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

/* The clock is rounded down, so a wait takes a millisecond more. */
int64_t waitset_deadline(int timeout_ms)
{
    return timeout_ms < 0 ? INT64_MAX : timeout_ms == 0 ? 0 : now_ms() + timeout_ms + 1;
}

bool waitset_has_passed(int64_t deadline)
{
    return now_ms() >= deadline;
}

int waitset_sleep(struct waitset *waitset, int64_t deadline)
{
    int timeout_ms = (int)MAX(0, MIN(deadline - now_ms(), INT32_MAX));
    return epoll_wait(waitset->epoll, &(struct epoll_event){0}, 1, timeout_ms) < 0 ? -errno : 0;
}

int waitset_control(struct waitset *waitset, int command, void *argument)
{
    if (command == FI_GETWAITOBJ) {
        *(enum fi_wait_obj *)argument = waitset->kind;
        return 0;
    }
    if (command != FI_GETWAIT)
        return -FI_ENOSYS;
    int error = open_epoll(waitset);
    *(int *)argument = waitset->epoll;
    return error;
}
