#include "dataplane/link/poller.h"

#include "base/descriptor.h"
#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HEATING_STREAK = 8, OUSTING_STREAK = 256 };

/* While there are hot links. The pause doubles for as long as the cool ones are silent, so that idle peers
 * cost a busy one nothing. With no cool link, epoll has only a ring's hang-up to tell of. */
static const nanos EPOLL_OFTEN = 5 * MICROSECOND;
static const nanos EPOLL_QUIET = 40 * MICROSECOND;
static const nanos EPOLL_SELDOM = 200 * MICROSECOND;
static const nanos SWEEP_EVERY = 10 * MILLISECOND;

static int control(const struct poller *poller, int operation, const struct watch *watch)
{
    struct epoll_event event = {.events = EPOLLIN | (watch->wants_room ? EPOLLOUT : 0), .data.fd = watch->fd};
    return epoll_ctl(poller->epoll, operation, watch->fd, &event);
}

static bool add_event(const struct poller *poller, int *fd)
{
    *fd = descriptor_event();
    return *fd >= 0 && !control(poller, EPOLL_CTL_ADD, &(struct watch){.fd = *fd});
}

rh_status poller_init(struct poller *poller, struct link_events events, rh_error *why)
{
    *poller = (struct poller){.events = events,
                              .epoll = descriptor_epoll(),
                              .alarm = -1,
                              .reminder = -1,
                              .epoll_every = EPOLL_OFTEN};
    list_init(&poller->reminders);
    list_init(&poller->removed);
    if (poller->epoll < 0 || !add_event(poller, &poller->alarm) || !add_event(poller, &poller->reminder))
        return error_set_errno(why, errno, "cannot make a poll set");
    return RH_OK;
}

void poller_free(struct poller *poller)
{
    descriptor_close(poller->epoll);
    descriptor_close(poller->alarm);
    descriptor_close(poller->reminder);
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
    list_init(&watch->node);
    poller->by_fd[watch->fd] = watch;
    poller->count++;
    poller->changes++;
    return true;
}

static void forget_hot(struct poller *poller, struct watch *watch)
{
    struct watch **hot = watch->calls ? poller->rings : poller->sockets;
    size_t *count = watch->calls ? &poller->ring_count : &poller->socket_count;
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (hot[i] != watch)
            hot[kept++] = hot[i];
    *count = kept;
    poller->changes++;
    watch->hot = false;
    watch->streak = 0;
}

void poller_remove(struct poller *poller, struct watch *watch)
{
    if (watch->calls || !watch->hot)
        control(poller, EPOLL_CTL_DEL, watch);
    if (watch->hot)
        forget_hot(poller, watch);
    poller->by_fd[watch->fd] = NULL;
    poller->count--;
    list_remove(&watch->node);
    if (watch->calls && poller->viewed)
        list_append(&poller->removed, &watch->node);
    else if (watch->calls)
        watch->calls->release(watch);
}

void poller_want_room(struct poller *poller, struct watch *watch, bool wanted)
{
    if (watch->wants_room == wanted)
        return;
    watch->wants_room = wanted;
    if (watch->hot)
        poller->changes++;
    else
        control(poller, EPOLL_CTL_MOD, watch);
}

void poller_remind(struct poller *poller, struct watch *watch)
{
    if (watch->calls && watch->hot) {
        watch->wires[0].calm -= 2; /* the word only ever moves on by one */
        poller->changes++;
        return;
    }
    if (list_empty(&poller->reminders))
        eventfd_write(poller->reminder, 1);
    list_append_once(&poller->reminders, &watch->node);
    poller->epolled_at = 0;
    poller->changes++;
}

static bool any_tripped(const struct tripwire *wires, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (atomic_load_explicit(wires[i].word, memory_order_relaxed) != wires[i].calm)
            return true;
    return false;
}

/* The peer trips a wire and then sees whether the bell is wanted; this does the same the other way round. */
static void await_bell(struct poller *poller, struct watch *watch)
{
    watch->calls->want_bell(watch, true);
    if (any_tripped(watch->wires, WATCH_WIRES))
        poller_remind(poller, watch);
}

static bool cool(struct poller *poller, struct watch *watch)
{
    if (!watch->calls && control(poller, EPOLL_CTL_ADD, watch))
        return false;
    forget_hot(poller, watch);
    if (watch->calls)
        await_bell(poller, watch);
    return true;
}

bool poller_cool(struct poller *poller)
{
    poller->coolings++;
    while (poller->ring_count)
        cool(poller, poller->rings[0]);
    while (poller->socket_count)
        if (!cool(poller, poller->sockets[0]))
            return false;
    return true;
}

/* Peers that have fallen silent must not slow the looks of a caller who never sleeps. */
static void sweep(struct poller *poller)
{
    poller->swept_at = poller->epolled_at;
    for (size_t i = poller->ring_count; i-- > 0;) {
        if (poller->rings[i]->streak)
            poller->rings[i]->streak = 0;
        else
            cool(poller, poller->rings[i]);
    }
}

static void heat_socket(struct poller *poller, struct watch *watch)
{
    if (watch->cooling != poller->coolings)
        watch->streak = 0;
    watch->cooling = poller->coolings;
    bool full = poller->socket_count == POLLER_HOT_SOCKETS;
    if (++watch->streak < (full ? OUSTING_STREAK : HEATING_STREAK))
        return;
    if ((full && !cool(poller, poller->sockets[0])) || control(poller, EPOLL_CTL_DEL, watch))
        return;
    watch->hot = true;
    poller->sockets[poller->socket_count++] = watch;
    poller->changes++;
}

static void heat_ring(struct poller *poller, struct watch *watch)
{
    watch->calls->want_bell(watch, false);
    watch->hot = true;
    poller->rings[poller->ring_count++] = watch;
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

void poller_view(struct poller *poller, struct poller_view *view)
{
    for (size_t i = 0; i < poller->ring_count; i++)
        for (size_t wire = 0; wire < WATCH_WIRES; wire++)
            view->wires[WATCH_WIRES * i + wire] = poller->rings[i]->wires[wire];
    for (size_t i = 0; i < poller->socket_count; i++) {
        view->sockets[i].fd = poller->sockets[i]->fd;
        view->sockets[i].events = POLLIN | (poller->sockets[i]->wants_room ? POLLOUT : 0);
        view->sockets[i].revents = 0;
    }
    size_t hot = poller->ring_count + poller->socket_count;
    view->wire_count = WATCH_WIRES * poller->ring_count;
    view->socket_count = poller->socket_count;
    view->event_count = 0;
    view->epoll = poller->epoll;
    if (hot == poller->count)
        view->epoll_every = EPOLL_SELDOM;
    else
        view->epoll_every = hot ? poller->epoll_every : 0;
    view->epolled_at = poller->epolled_at;
    poller->viewed = true;
}

/* Past the C library, whose poll() is a cancellation point and pays for that at every call. */
static bool any_ready(struct pollfd *sockets, size_t count)
{
#ifdef SYS_poll
    return count && syscall(SYS_poll, sockets, count, 0) > 0;
#else
    return count && syscall(SYS_ppoll, sockets, count, &(struct timespec){0}, NULL, 0) > 0;
#endif
}

bool poller_look(struct poller_view *view, nanos now, int timeout_ms)
{
    if (!view->epoll_every || timeout_ms || now - view->epolled_at >= view->epoll_every) {
        view->epolled_at = now;
        view->event_count = epoll_wait(view->epoll, view->events, POLLER_BATCH, timeout_ms);
    }
    return any_ready(view->sockets, view->socket_count) || any_tripped(view->wires, view->wire_count) ||
           view->event_count > 0;
}

static void visit_ring(struct poller *poller, struct watch *watch, bool rung, enum heat heat)
{
    watch->streak = 1;
    watch->calls->visit(watch, rung);
    if (watch->hot)
        return;
    if (heat != HEAT_NONE && poller->ring_count < POLLER_HOT_RINGS)
        heat_ring(poller, watch);
    else
        await_bell(poller, watch);
}

static void visit_socket(const struct poller *poller, struct watch *watch, bool readable, bool writable)
{
    if (readable)
        poller->events.readable(watch->link);
    if (writable)
        poller->events.writable(watch->link);
}

/* Those that ask again meanwhile wait for the next look. */
static void take_reminders(struct poller *poller, enum heat heat)
{
    eventfd_t count;
    eventfd_read(poller->reminder, &count);
    struct list due;
    list_init(&due);
    list_splice_after(&due, &poller->reminders);
    for (struct watch *watch; (watch = list_pop(&due, struct watch, node));) {
        if (watch->calls)
            visit_ring(poller, watch, false, heat);
        else
            visit_socket(poller, watch, true, false);
    }
}

static struct watch *watch_of(const struct poller *poller, int fd)
{
    return (size_t)fd < poller->capacity ? poller->by_fd[fd] : NULL;
}

static void take_event(struct poller *poller, const struct epoll_event *event, enum heat heat)
{
    struct watch *watch = watch_of(poller, event->data.fd);
    if (event->data.fd == poller->reminder) {
        take_reminders(poller, heat);
    } else if (watch && watch->calls) {
        visit_ring(poller, watch, true, heat);
    } else if (watch) {
        visit_socket(poller, watch, event->events & ~(uint32_t)EPOLLOUT, event->events & EPOLLOUT);
        if (heat == HEAT_ALL && !watch->hot)
            heat_socket(poller, watch);
    }
}

void poller_deliver(struct poller *poller, const struct poller_view *view, enum heat heat)
{
    poller->viewed = false;
    if (view->epolled_at != poller->epolled_at)
        poller->epoll_every = view->event_count ? EPOLL_OFTEN : MIN(2 * poller->epoll_every, EPOLL_QUIET);
    poller->epolled_at = view->epolled_at;
    for (size_t i = 0; i < poller->ring_count; i++)
        if (any_tripped(poller->rings[i]->wires, WATCH_WIRES))
            visit_ring(poller, poller->rings[i], false, heat);
    for (size_t i = 0; i < view->socket_count; i++) {
        struct watch *watch = watch_of(poller, view->sockets[i].fd);
        if (watch && !watch->calls)
            visit_socket(poller, watch, view->sockets[i].revents & ~POLLOUT,
                         view->sockets[i].revents & POLLOUT);
    }
    for (int i = 0; i < view->event_count; i++)
        take_event(poller, &view->events[i], heat);
    if (poller->epolled_at - poller->swept_at >= SWEEP_EVERY)
        sweep(poller);
    for (struct watch *watch; (watch = list_pop(&poller->removed, struct watch, node));)
        watch->calls->release(watch);
}
