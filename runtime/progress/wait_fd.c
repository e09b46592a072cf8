#include "runtime/progress/wait_fd.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "runtime/context.h"

#include <errno.h>
#include <sys/eventfd.h>

static bool something_waits(const rh_context *rh)
{
    const struct dataplane *dp = &rh->dp;
    return dp->event_seq != rh->wait_fd.seq_seen || dp->queued_count || !list_empty(&dp->rails.corked) ||
           (waiters_have_calls_due(rh) && !rh->waiters.dispatching) ||
           (rh->events.wanted && !list_empty(&rh->events.unread));
}

void wait_fd_update(rh_context *rh)
{
    struct wait_fd *wait_fd = &rh->wait_fd;
    if (wait_fd->lit == something_waits(rh))
        return;
    eventfd_t count;
    wait_fd->lit = !wait_fd->lit;
    if (wait_fd->lit)
        eventfd_write(wait_fd->signal, 1);
    else
        eventfd_read(wait_fd->signal, &count);
}

void wait_fd_free(struct wait_fd *wait_fd)
{
    descriptor_close(wait_fd->epoll);
    descriptor_close(wait_fd->signal);
    *wait_fd = (struct wait_fd){.epoll = -1, .signal = -1};
}

static bool add(const struct wait_fd *wait_fd, int fd)
{
    return fd >= 0 && !epoll_ctl(wait_fd->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

static void open_wait_fd(rh_context *rh)
{
    struct wait_fd *wait_fd = &rh->wait_fd;
    wait_fd->epoll = descriptor_epoll();
    if (wait_fd->epoll >= 0)
        wait_fd->signal = descriptor_event();
    if (add(wait_fd, wait_fd->signal) && add(wait_fd, rh->poller.epoll) && poller_arm_all(&rh->poller)) {
        rh->dp.waiting++;
        dataplane_attend_all(&rh->dp);
        return;
    }
    log_error(&rh->log, "rh_descriptor: %s", errno_text(errno));
    rh->log_is_due = true;
    wait_fd_free(wait_fd);
}

int rh_descriptor(rh_context *rh)
{
    if (!context_is_usable(rh))
        return -1;
    context_lock(rh);
    if (rh->wait_fd.epoll < 0)
        open_wait_fd(rh);
    int fd = rh->wait_fd.epoll;
    context_unlock(rh);
    return fd;
}
