#include "runtime/progress/wait_fd.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "runtime/context.h"

#include <errno.h>
#include <sys/eventfd.h>

static bool something_waits(const rh_context *rh)
{
    const struct dataplane *dp = &rh->dp;
    return dp->news != rh->beacon.news_seen || dp->queued_count || !list_empty(&dp->rails.held) ||
           (waiters_have_calls_due(rh) && !rh->waiters.dispatching) ||
           (rh->events.wanted && !list_empty(&rh->events.unread));
}

void beacon_update(rh_context *rh)
{
    struct beacon *beacon = &rh->beacon;
    if (beacon->lit == something_waits(rh))
        return;
    eventfd_t count;
    beacon->lit = !beacon->lit;
    if (beacon->lit)
        eventfd_write(beacon->signal, 1);
    else
        eventfd_read(beacon->signal, &count);
}

void beacon_free(struct beacon *beacon)
{
    descriptor_close(beacon->epoll);
    descriptor_close(beacon->signal);
    *beacon = (struct beacon){.epoll = -1, .signal = -1};
}

static bool add(const struct beacon *beacon, int fd)
{
    return fd >= 0 && !epoll_ctl(beacon->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

static void open_beacon(rh_context *rh)
{
    struct beacon *beacon = &rh->beacon;
    beacon->epoll = descriptor_epoll();
    if (beacon->epoll >= 0)
        beacon->signal = descriptor_event();
    if (add(beacon, beacon->signal) && add(beacon, rh->poller.epoll) && poller_cool(&rh->poller)) {
        rh->dp.waiting++;
        dataplane_attend_all(&rh->dp);
        return;
    }
    log_error(&rh->log, "rh_descriptor: %s", errno_text(errno));
    rh->log_is_due = true;
    beacon_free(beacon);
}

int rh_descriptor(rh_context *rh)
{
    if (!context_is_usable(rh))
        return -1;
    context_lock(rh);
    if (rh->beacon.epoll < 0)
        open_beacon(rh);
    int fd = rh->beacon.epoll;
    context_unlock(rh);
    return fd;
}
