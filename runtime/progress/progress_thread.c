#include "runtime/progress/progress_thread.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "runtime/context.h"

#include <errno.h>
#include <event2/event.h>
#include <sys/timerfd.h>
#include <unistd.h>

static const nanos SAMPLE_EVERY = 2 * MILLISECOND;

static void start_sampling(struct standin *standin)
{
    standin->sampling = true;
    timerfd_settime(standin->timer, 0,
                    &(struct itimerspec){clock_timespec(SAMPLE_EVERY), clock_timespec(SAMPLE_EVERY)}, NULL);
}

static void set_alarm(struct standin *standin, nanos at)
{
    standin->sampling = false;
    standin->alarm_at = at;
    timerfd_settime(standin->timer, TFD_TIMER_ABSTIME,
                    &(struct itimerspec){.it_value = clock_timespec(at == NEVER ? 0 : at)}, NULL);
}

static void set_watching(rh_context *rh, bool watching)
{
    if (rh->standin.watching != watching)
        epoll_ctl(rh->standin.epoll, EPOLL_CTL_MOD, rh->poller.epoll,
                  &(struct epoll_event){.events = watching ? EPOLLIN : 0});
    rh->standin.watching = watching;
}

void standin_dismiss(rh_context *rh)
{
    unsigned looks = atomic_load_explicit(&rh->standin.looks, memory_order_relaxed);
    atomic_store_explicit(&rh->standin.looks, looks + 1, memory_order_relaxed);
    set_watching(rh, false);
}

void standin_adjust(rh_context *rh)
{
    struct standin *standin = &rh->standin;
    if (!list_empty(&rh->dp.rails.held) || (!standin->watching && !rh->waiters.leader))
        start_sampling(standin);
    else if (standin->watching && rh->dp.next_tick < standin->alarm_at)
        set_alarm(standin, rh->dp.next_tick);
}

static void drive(rh_context *rh)
{
    dataplane_push(&rh->dp);
    wait_look(rh);
    dataplane_push(&rh->dp);
}

static void on_timer(evutil_socket_t timer, short what, void *argument)
{
    (void)what;
    rh_context *rh = argument;
    struct standin *standin = &rh->standin;
    uint64_t expirations;
    if (read(timer, &expirations, sizeof expirations) < 0)
        return;
    unsigned looks = atomic_load_explicit(&standin->looks, memory_order_relaxed);
    if (looks != standin->looks_seen) {
        standin->looks_seen = looks;
        return;
    }
    context_lock(rh);

    /* A look since the sample would make the alarm, which rings only once, pass for a busy tick. */
    standin->looks_seen = atomic_load_explicit(&standin->looks, memory_order_relaxed);
    drive(rh);
    if (rh->waiters.leader) {
        set_alarm(standin, NEVER);
    } else if (poller_cool(&rh->poller)) {
        set_watching(rh, true);
        set_alarm(standin, rh->dp.next_tick);
    }
    context_unlock(rh);
}

static void on_ready(evutil_socket_t epoll, short what, void *argument)
{
    (void)epoll;
    (void)what;
    rh_context *rh = argument;
    context_lock(rh);
    if (rh->standin.watching)
        drive(rh);
    context_unlock(rh);
}

static struct event *listen_to(rh_context *rh, int fd, event_callback_fn callback)
{
    struct event *event = fd < 0 ? NULL : event_new(rh->loop.base, fd, EV_READ | EV_PERSIST, callback, rh);
    if (event && event_add(event, NULL)) {
        event_free(event);
        return NULL;
    }
    return event;
}

rh_status standin_init(rh_context *rh, rh_error *why)
{
    struct standin *standin = &rh->standin;
    standin->timer = descriptor_timer();
    standin->timer_event = listen_to(rh, standin->timer, on_timer);
    standin->epoll = descriptor_epoll();
    standin->watch_event = listen_to(rh, standin->epoll, on_ready);
    if (!standin->timer_event || !standin->watch_event ||
        epoll_ctl(standin->epoll, EPOLL_CTL_ADD, rh->poller.epoll, &(struct epoll_event){0}))
        return error_set_errno(why, errno, "cannot set up the background thread");
    start_sampling(standin);
    return RH_OK;
}

void standin_free(struct standin *standin)
{
    if (standin->timer_event)
        event_free(standin->timer_event);
    if (standin->watch_event)
        event_free(standin->watch_event);
    descriptor_close(standin->timer);
    descriptor_close(standin->epoll);
}
