#include "dataplane/poller.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "dataplane/dataplane.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

enum {
    HEATING_STREAK = 8,
    OUSTING_STREAK = 256,
    LOOKS_PER_EPOLL = 8, /* while there are hot links */
};

static int control(const struct poller *poller, int operation, const struct watch *watch)
{
    struct epoll_event event = {.events = EPOLLIN | (watch->wants_room ? EPOLLOUT : 0), .data.fd = watch->fd};
    return epoll_ctl(poller->epoll, operation, watch->fd, &event);
}

rh_status poller_init(struct poller *poller, rh_error *why)
{
    *poller = (struct poller){.epoll = descriptor_epoll(), .alarm = -1};
    if (poller->epoll >= 0)
        poller->alarm = descriptor_event();
    if (poller->alarm < 0 || control(poller, EPOLL_CTL_ADD, &(struct watch){.fd = poller->alarm}))
        return error_set_errno(why, errno, "cannot make a poll set");
    return RH_OK;
}

void poller_free(struct poller *poller)
{
    descriptor_close(poller->epoll);
    descriptor_close(poller->alarm);
    free(poller->by_fd);
}

static bool make_room(struct poller *poller, size_t fd)
{
    if (fd < poller->capacity)
        return true;
    size_t capacity = 2 * fd + 16;
    struct watch **by_fd = reallocarray(poller->by_fd, capacity, sizeof(struct watch *));
    if (!by_fd)
        return false;
    memset(by_fd + poller->capacity, 0, (capacity - poller->capacity) * sizeof(struct watch *));
    poller->by_fd = by_fd;
    poller->capacity = capacity;
    return true;
}

bool poller_add(struct poller *poller, struct watch *watch)
{
    if (!make_room(poller, (size_t)watch->fd) || control(poller, EPOLL_CTL_ADD, watch))
        return false;
    poller->by_fd[watch->fd] = watch;
    return true;
}

static void forget_hot(struct poller *poller, struct watch *watch)
{
    size_t kept = 0;
    for (size_t i = 0; i < poller->hot_count; i++)
        if (poller->hot[i] != watch)
            poller->hot[kept++] = poller->hot[i];
    poller->hot_count = kept;
    poller->changes++;
    watch->hot = false;
    watch->streak = 0;
}

void poller_remove(struct poller *poller, struct watch *watch)
{
    if (watch->hot)
        forget_hot(poller, watch);
    else
        control(poller, EPOLL_CTL_DEL, watch);
    poller->by_fd[watch->fd] = NULL;
}

void poller_want_room(struct poller *poller, struct watch *watch, bool wanted)
{
    watch->wants_room = wanted;
    if (watch->hot)
        poller->changes++;
    else
        control(poller, EPOLL_CTL_MOD, watch);
}

static bool cool(struct poller *poller, struct watch *watch)
{
    if (control(poller, EPOLL_CTL_ADD, watch))
        return false;
    forget_hot(poller, watch);
    return true;
}

bool poller_cool(struct poller *poller)
{
    poller->coolings++;
    while (poller->hot_count)
        if (!cool(poller, poller->hot[0]))
            return false;
    return true;
}

static void heat(struct poller *poller, struct watch *watch)
{
    if (watch->cooling != poller->coolings)
        watch->streak = 0;
    watch->cooling = poller->coolings;
    bool full = poller->hot_count == POLLER_HOT;
    if (++watch->streak < (full ? OUSTING_STREAK : HEATING_STREAK))
        return;
    if ((full && !cool(poller, poller->hot[0])) || control(poller, EPOLL_CTL_DEL, watch))
        return;
    watch->hot = true;
    poller->hot[poller->hot_count++] = watch;
    poller->changes++;
}

void poller_wake(const struct poller *poller)
{
    eventfd_write(poller->alarm, 1);
}

void poller_rearm(const struct poller *poller)
{
    eventfd_t count;
    eventfd_read(poller->alarm, &count);
}

void poller_view(const struct poller *poller, struct poller_view *view)
{
    for (size_t i = 0; i < poller->hot_count; i++) {
        const struct watch *watch = poller->hot[i];
        view->hot[i] = (struct pollfd){.fd = watch->fd, .events = POLLIN | (watch->wants_room ? POLLOUT : 0)};
    }
    view->hot_count = poller->hot_count;
    view->epoll = poller->epoll;
    view->event_count = 0;
}

bool poller_look(struct poller_view *view, int timeout_ms)
{
    bool hot_ready = view->hot_count && poll(view->hot, view->hot_count, 0) > 0;
    view->event_count = 0;
    if (!view->hot_count || view->looks++ % LOOKS_PER_EPOLL == 0 || timeout_ms)
        view->event_count = epoll_wait(view->epoll, view->events, POLLER_BATCH, hot_ready ? 0 : timeout_ms);
    return hot_ready || view->event_count > 0;
}

static struct watch *deliver(struct poller *poller, int fd, bool readable, bool writable)
{
    struct watch *watch = (size_t)fd < poller->capacity ? poller->by_fd[fd] : NULL;
    if (watch && readable)
        dataplane_readable(watch->link);
    if (watch && writable)
        dataplane_writable(watch->link);
    return watch;
}

void poller_deliver(struct poller *poller, const struct poller_view *view, bool may_heat)
{
    for (size_t i = 0; i < view->hot_count; i++)
        deliver(poller, view->hot[i].fd, view->hot[i].revents & ~POLLOUT, view->hot[i].revents & POLLOUT);
    for (int i = 0; i < view->event_count; i++) {
        uint32_t events = view->events[i].events;
        struct watch *watch =
            deliver(poller, view->events[i].data.fd, events & ~(uint32_t)EPOLLOUT, events & EPOLLOUT);
        if (watch && may_heat && !watch->hot)
            heat(poller, watch);
    }
}
