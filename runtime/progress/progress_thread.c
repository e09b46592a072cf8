#include "runtime/progress/progress_thread.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "runtime/context.h"

#include <errno.h>
#include <event2/event.h>
#include <sys/timerfd.h>
#include <unistd.h>

static const nanos SAMPLE_EVERY = 2 * MILLISECOND;

static void start_sampling(struct progress_thread *progress_thread)
{
    progress_thread->sampling = true;
    timerfd_settime(progress_thread->timer, 0,
                    &(struct itimerspec){clock_timespec(SAMPLE_EVERY), clock_timespec(SAMPLE_EVERY)}, NULL);
}

static void set_alarm(struct progress_thread *progress_thread, nanos at)
{
    progress_thread->sampling = false;
    progress_thread->alarm_at = at;
    timerfd_settime(progress_thread->timer, TFD_TIMER_ABSTIME,
                    &(struct itimerspec){.it_value = clock_timespec(at == NEVER ? 0 : at)}, NULL);
}

static void set_watching(rh_context *rh, bool watching)
{
    if (rh->progress_thread.watching != watching)
        epoll_ctl(rh->progress_thread.epoll, EPOLL_CTL_MOD, rh->poller.epoll,
                  &(struct epoll_event){.events = watching ? EPOLLIN : 0});
    rh->progress_thread.watching = watching;
}

void progress_thread_pause(rh_context *rh)
{
    unsigned looks = atomic_load_explicit(&rh->progress_thread.looks, memory_order_relaxed);
    atomic_store_explicit(&rh->progress_thread.looks, looks + 1, memory_order_relaxed);
    set_watching(rh, false);
}

void progress_thread_adjust(rh_context *rh)
{
    struct progress_thread *progress_thread = &rh->progress_thread;
    if (!list_empty(&rh->dp.rails.corked) || (!progress_thread->watching && !rh->waiters.leader))
        start_sampling(progress_thread);
    else if (progress_thread->watching && rh->dp.next_tick < progress_thread->alarm_at)
        set_alarm(progress_thread, rh->dp.next_tick);
}

static void drive(rh_context *rh)
{
    dataplane_uncork(&rh->dp);
    wait_look(rh);
    dataplane_uncork(&rh->dp);
}

static void on_timer(evutil_socket_t timer, short what, void *argument)
{
    (void)what;
    rh_context *rh = argument;
    struct progress_thread *progress_thread = &rh->progress_thread;
    uint64_t expirations;
    if (read(timer, &expirations, sizeof expirations) < 0)
        return;
    unsigned looks = atomic_load_explicit(&progress_thread->looks, memory_order_relaxed);
    if (looks != progress_thread->looks_seen) {
        progress_thread->looks_seen = looks;
        return;
    }
    context_lock(rh);

    /* A look since the sample would make the alarm, which rings only once, pass for a busy tick. */
    progress_thread->looks_seen = atomic_load_explicit(&progress_thread->looks, memory_order_relaxed);
    drive(rh);
    if (rh->waiters.leader) {
        set_alarm(progress_thread, NEVER);
    } else if (poller_arm_all(&rh->poller)) {
        set_watching(rh, true);
        set_alarm(progress_thread, rh->dp.next_tick);
    }
    context_unlock(rh);
}

static void on_ready(evutil_socket_t epoll, short what, void *argument)
{
    (void)epoll;
    (void)what;
    rh_context *rh = argument;
    context_lock(rh);
    if (rh->progress_thread.watching)
        drive(rh);
    context_unlock(rh);
}

static struct event *listen_to(rh_context *rh, int fd, event_callback_fn callback)
{
    struct event *event =
        fd < 0 ? NULL : event_new(rh->event_thread.base, fd, EV_READ | EV_PERSIST, callback, rh);
    if (event && event_add(event, NULL)) {
        event_free(event);
        return NULL;
    }
    return event;
}

rh_status progress_thread_init(rh_context *rh, rh_error *why)
{
    struct progress_thread *progress_thread = &rh->progress_thread;
    progress_thread->timer = descriptor_timer();
    progress_thread->timer_event = listen_to(rh, progress_thread->timer, on_timer);
    progress_thread->epoll = descriptor_epoll();
    progress_thread->watch_event = listen_to(rh, progress_thread->epoll, on_ready);
    if (!progress_thread->timer_event || !progress_thread->watch_event ||
        epoll_ctl(progress_thread->epoll, EPOLL_CTL_ADD, rh->poller.epoll, &(struct epoll_event){0}))
        return error_set_errno(why, errno, "cannot set up the background thread");
    start_sampling(progress_thread);
    return RH_OK;
}

void progress_thread_free(struct progress_thread *progress_thread)
{
    if (progress_thread->timer_event)
        event_free(progress_thread->timer_event);
    if (progress_thread->watch_event)
        event_free(progress_thread->watch_event);
    descriptor_close(progress_thread->timer);
    descriptor_close(progress_thread->epoll);
}
