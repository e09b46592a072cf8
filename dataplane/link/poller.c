#include "dataplane/link/poller.h"

#include "base/descriptor.h"
#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { POLLING_STREAK = 8, EVICTING_STREAK = 256 };

/* While there are busy-polled links. The pause doubles for as long as the armed ones are silent, so that idle
 * peers cost a busy one nothing. With no armed link, epoll has only a ring's hang-up to tell of. */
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
                              .wakeup_fd = -1,
                              .ready_fd = -1,
                              .epoll_every = EPOLL_OFTEN};
    list_init(&poller->ready_list);
    list_init(&poller->removed);
    if (poller->epoll < 0 || !add_event(poller, &poller->wakeup_fd) || !add_event(poller, &poller->ready_fd))
        return error_set_errno(why, errno, "cannot make a poll set");
    return RH_OK;
}

void poller_free(struct poller *poller)
{
    descriptor_close(poller->epoll);
    descriptor_close(poller->wakeup_fd);
    descriptor_close(poller->ready_fd);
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

static void forget_polled(struct poller *poller, struct watch *watch)
{
    struct watch **polled = watch->calls ? poller->rings : poller->sockets;
    size_t *count = watch->calls ? &poller->ring_count : &poller->socket_count;
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (polled[i] != watch)
            polled[kept++] = polled[i];
    *count = kept;
    poller->changes++;
    watch->polled = false;
    watch->streak = 0;
}

void poller_remove(struct poller *poller, struct watch *watch)
{
    if (watch->calls || !watch->polled)
        control(poller, EPOLL_CTL_DEL, watch);
    if (watch->polled)
        forget_polled(poller, watch);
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
    if (watch->polled)
        poller->changes++;
    else
        control(poller, EPOLL_CTL_MOD, watch);
}

void poller_mark_ready(struct poller *poller, struct watch *watch)
{
    if (watch->calls && watch->polled) {
        watch->words[0].idle_value -= 2; /* the word only ever moves on by one */
        poller->changes++;
        return;
    }
    if (list_empty(&poller->ready_list))
        eventfd_write(poller->ready_fd, 1);
    list_append_once(&poller->ready_list, &watch->node);
    poller->epolled_at = 0;
    poller->changes++;
}

static bool any_changed(const struct poll_word *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (atomic_load_explicit(words[i].word, memory_order_relaxed) != words[i].idle_value)
            return true;
    return false;
}

static bool has_changed(struct watch *watch)
{
    if (watch->calls->refresh)
        watch->calls->refresh(watch);
    return any_changed(watch->words, WATCH_WORDS);
}

/* The peer changes a poll word and then sees whether the doorbell is wanted; this does the same the other way
 * round. */
static void await_doorbell(struct poller *poller, struct watch *watch)
{
    watch->calls->want_doorbell(watch, true);
    if (has_changed(watch))
        poller_mark_ready(poller, watch);
}

static bool arm(struct poller *poller, struct watch *watch)
{
    if (!watch->calls && control(poller, EPOLL_CTL_ADD, watch))
        return false;
    forget_polled(poller, watch);
    if (watch->calls)
        await_doorbell(poller, watch);
    return true;
}

bool poller_arm_all(struct poller *poller)
{
    poller->arm_count++;
    while (poller->ring_count)
        arm(poller, poller->rings[0]);
    while (poller->socket_count)
        if (!arm(poller, poller->sockets[0]))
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
            arm(poller, poller->rings[i]);
    }
}

static void start_polling_socket(struct poller *poller, struct watch *watch)
{
    if (watch->armed_at != poller->arm_count)
        watch->streak = 0;
    watch->armed_at = poller->arm_count;
    bool full = poller->socket_count == POLLER_POLLED_SOCKETS;
    if (++watch->streak < (full ? EVICTING_STREAK : POLLING_STREAK))
        return;
    if ((full && !arm(poller, poller->sockets[0])) || control(poller, EPOLL_CTL_DEL, watch))
        return;
    watch->polled = true;
    poller->sockets[poller->socket_count++] = watch;
    poller->changes++;
}

static void start_polling_ring(struct poller *poller, struct watch *watch)
{
    watch->calls->want_doorbell(watch, false);
    watch->polled = true;
    poller->rings[poller->ring_count++] = watch;
    poller->changes++;
}

void poller_wake(const struct poller *poller)
{
    eventfd_write(poller->wakeup_fd, 1);
}

void poller_rearm(const struct poller *poller)
{
    eventfd_t count;
    eventfd_read(poller->wakeup_fd, &count);
}

void poller_view(struct poller *poller, struct poller_view *view)
{
    view->refreshed_count = 0;
    for (size_t i = 0; i < poller->ring_count; i++) {
        for (size_t word = 0; word < WATCH_WORDS; word++)
            view->words[WATCH_WORDS * i + word] = poller->rings[i]->words[word];
        if (poller->rings[i]->calls->refresh)
            view->refreshed[view->refreshed_count++] = poller->rings[i];
    }
    for (size_t i = 0; i < poller->socket_count; i++) {
        view->sockets[i].fd = poller->sockets[i]->fd;
        view->sockets[i].events = POLLIN | (poller->sockets[i]->wants_room ? POLLOUT : 0);
        view->sockets[i].revents = 0;
    }
    size_t polled = poller->ring_count + poller->socket_count;
    view->word_count = WATCH_WORDS * poller->ring_count;
    view->socket_count = poller->socket_count;
    view->event_count = 0;
    view->epoll = poller->epoll;
    if (polled == poller->count)
        view->epoll_every = EPOLL_SELDOM;
    else
        view->epoll_every = polled ? poller->epoll_every : 0;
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
    for (size_t i = 0; i < view->refreshed_count; i++)
        view->refreshed[i]->calls->refresh(view->refreshed[i]);
    return any_ready(view->sockets, view->socket_count) || any_changed(view->words, view->word_count) ||
           view->event_count > 0;
}

static void visit_ring(struct poller *poller, struct watch *watch, bool rung, enum busy_poll busy_poll)
{
    watch->streak = 1;
    watch->calls->visit(watch, rung);
    if (watch->polled)
        return;
    if (busy_poll != BUSY_POLL_NONE && poller->ring_count < POLLER_POLLED_RINGS)
        start_polling_ring(poller, watch);
    else
        await_doorbell(poller, watch);
}

bool poller_has_only_rings_due(const struct poller *poller, nanos now)
{
    nanos every = poller->ring_count == poller->count ? EPOLL_SELDOM : poller->epoll_every;
    return poller->ring_count && !poller->socket_count && now - poller->epolled_at < every;
}

bool poller_visit_rings(struct poller *poller)
{
    bool any = false;
    for (size_t i = 0; i < poller->ring_count; i++) {
        if (has_changed(poller->rings[i])) {
            visit_ring(poller, poller->rings[i], false, BUSY_POLL_NONE);
            any = true;
        }
    }
    return any;
}

static void visit_socket(const struct poller *poller, struct watch *watch, bool readable, bool writable)
{
    if (readable)
        poller->events.readable(watch->link);
    if (writable)
        poller->events.writable(watch->link);
}

/* Those that ask again meanwhile wait for the next look. */
static void take_ready_list(struct poller *poller, enum busy_poll busy_poll)
{
    eventfd_t count;
    eventfd_read(poller->ready_fd, &count);
    struct list due;
    list_init(&due);
    list_splice_after(&due, &poller->ready_list);
    for (struct watch *watch; (watch = list_pop(&due, struct watch, node));) {
        if (watch->calls)
            visit_ring(poller, watch, false, busy_poll);
        else
            visit_socket(poller, watch, true, false);
    }
}

static struct watch *watch_of(const struct poller *poller, int fd)
{
    return (size_t)fd < poller->capacity ? poller->by_fd[fd] : NULL;
}

static void take_event(struct poller *poller, const struct epoll_event *event, enum busy_poll busy_poll)
{
    struct watch *watch = watch_of(poller, event->data.fd);
    if (event->data.fd == poller->ready_fd) {
        take_ready_list(poller, busy_poll);
    } else if (watch && watch->calls) {
        visit_ring(poller, watch, true, busy_poll);
    } else if (watch) {
        visit_socket(poller, watch, event->events & ~(uint32_t)EPOLLOUT, event->events & EPOLLOUT);
        if (busy_poll == BUSY_POLL_ALL && !watch->polled)
            start_polling_socket(poller, watch);
    }
}

void poller_deliver(struct poller *poller, const struct poller_view *view, enum busy_poll busy_poll)
{
    poller->viewed = false;
    if (view->epolled_at != poller->epolled_at)
        poller->epoll_every = view->event_count ? EPOLL_OFTEN : MIN(2 * poller->epoll_every, EPOLL_QUIET);
    poller->epolled_at = view->epolled_at;
    poller_visit_rings(poller);
    for (size_t i = 0; i < view->socket_count; i++) {
        struct watch *watch = watch_of(poller, view->sockets[i].fd);
        if (watch && !watch->calls)
            visit_socket(poller, watch, view->sockets[i].revents & ~POLLOUT,
                         view->sockets[i].revents & POLLOUT);
    }
    for (int i = 0; i < view->event_count; i++)
        take_event(poller, &view->events[i], busy_poll);
    if (poller->epolled_at - poller->swept_at >= SWEEP_EVERY)
        sweep(poller);
    for (struct watch *watch; (watch = list_pop(&poller->removed, struct watch, node));)
        watch->calls->release(watch);
}
