#include "runtime/progress/wait.h"

#include "dataplane/tag/handler.h"
#include "runtime/context.h"

#include <sched.h>

enum {
    SOCKET_LOOKS_PER_CLOCK = 8,
    RING_LOOKS_PER_CLOCK = 64,
    RING_LOOKS_UNDER_LOCK = 256,
    CALLS_PER_TURN = 4096
};

/* How often a wait that is stuck asks after its peer. */
static const nanos ATTEND_EVERY = 500 * MILLISECOND;

/* After one thread has had to follow another, for how long they are taken to share a processor. */
static const nanos SHARING_LASTS = 10 * MILLISECOND;

/* The kernel takes a yield as advice, so even that is kept short where others need the processor. */
static const nanos OVERSUBSCRIBED_SPIN_MAX = 500 * MICROSECOND;

bool waiters_have_calls_due(const rh_context *rh)
{
    return (!list_empty(&rh->dp.callbacks_due) || !list_empty(&rh->dp.tag.handling)) && !rh->waiters.exiting;
}

static bool may_dispatch(const rh_context *rh)
{
    return waiters_have_calls_due(rh) && !rh->waiters.dispatching;
}

static bool call_callback(rh_context *rh)
{
    rh_result result;
    rh_callback_fn *callback = request_next_callback(&rh->dp, &result);
    if (!callback)
        return false;
    context_unlock(rh);
    callback(rh, &result);
    context_lock(rh);
    rh->dp.event_seq++;
    return true;
}

static bool call_handler(rh_context *rh)
{
    struct handler_call call;
    if (!handler_next(&rh->dp, &call))
        return false;
    context_unlock(rh);
    call.handler.function(rh, &call.message, call.handler.user);
    context_lock(rh);
    if (context_is_usable(rh))
        handler_done(&rh->dp, &call);
    return true;
}

/* A bounded turn, since callbacks that start operations could otherwise keep a wait past its deadline. */
static NOINLINE void dispatch(rh_context *rh)
{
    rh->waiters.dispatching = true;
    for (int calls = 0; calls < CALLS_PER_TURN && !rh->waiters.exiting; calls++) {
        bool called = call_callback(rh);
        if ((rh->waiters.exiting || !call_handler(rh)) && !called)
            break;
    }
    rh->waiters.dispatching = false;
    dataplane_uncork(&rh->dp);
}

static void wake(struct wait *wait)
{
    struct waiters *waiters = &wait->rh->waiters;
    if (wait->sleeper)
        lock_wake_sleeper(wait->sleeper);
    if (wait != waiters->leader)
        return;
    atomic_store_explicit(&waiters->interrupt, true, memory_order_relaxed);
    if (waiters->leader_sleeps && !waiters->leader_woken) {
        waiters->leader_woken = true;
        poller_wake(&wait->rh->poller);
    }
}

void waiters_notify(rh_context *rh)
{
    struct waiters *waiters = &rh->waiters;
    struct wait *first = list_first(&waiters->all, struct wait, node);
    if (!waiters->leader)
        wake(first);
    else if (may_dispatch(rh) || rh->dp.next_tick < waiters->leader_wakes_at ||
             rh->poller.changes != waiters->leader_saw)
        wake(waiters->leader);
    if (waiters->seq_signalled == rh->dp.event_seq)
        return;
    waiters->seq_signalled = rh->dp.event_seq;
    list_for_each (wait, &waiters->all, struct wait, node)
        if (wait->is_over(wait))
            wake(wait);
}

static void deliver(rh_context *rh, const struct poller_view *view, nanos now, enum busy_poll busy_poll)
{
    struct dataplane *dp = &rh->dp;
    dp->now = MAX(dp->now, now);
    dp->wants_reading = false;
    poller_deliver(&rh->poller, view, busy_poll);
    dp->dispatch_follows = false;
    if (dp->now >= dp->next_tick)
        dataplane_tick(dp);
    dataplane_run_deferred(dp);
}

NOINLINE void wait_look(rh_context *rh)
{
    dataplane_run_deferred(&rh->dp);
    if (rh->waiters.leader)
        return;
    struct poller_view view;
    nanos now = clock_now();
    poller_view(&rh->poller, &view);
    poller_look(&view, now, 0);
    deliver(rh, &view, now, BUSY_POLL_NONE);
}

static nanos wakes_at(const struct wait *wait)
{
    return wait->peer < 0 ? wait->deadline : MIN(wait->deadline, wait->attended + ATTEND_EVERY);
}

static bool look(rh_context *rh, struct poller_view *view, nanos now)
{
    return poller_look(view, now, 0) || atomic_load_explicit(&rh->waiters.interrupt, memory_order_relaxed);
}

/* False if the time ran out. `*now` is kept up only roughly, as the clock costs a good part of a look. */
static bool spin(rh_context *rh, struct poller_view *view, nanos *now, nanos until)
{
    bool in_memory = poller_view_is_in_memory(view);
    for (;; *now = clock_now()) {
        for (int looks = in_memory ? RING_LOOKS_PER_CLOCK : SOCKET_LOOKS_PER_CLOCK; looks; looks--) {
            if (look(rh, view, *now))
                return true;
            if (*now >= until)
                return false;
            if (in_memory)
                cpu_relax();
        }
    }
}

/* In place of spinning, where the awaited peer or another thread is likely in line for this very processor.
 * Letting it go first spares both of them the system calls of a sleep and a waking. */
static bool give_way(rh_context *rh, struct poller_view *view, nanos *now, nanos until)
{
    while (!look(rh, view, *now)) {
        if (*now >= until)
            return false;
        sched_yield();
        *now = clock_now();
    }
    return true;
}

static void take_lead(struct wait *wait, struct poller_view *view, bool to_sleep)
{
    rh_context *rh = wait->rh;
    struct waiters *waiters = &rh->waiters;
    poller_view(&rh->poller, view);
    atomic_store_explicit(&waiters->interrupt, false, memory_order_relaxed);
    waiters->leader = wait;
    waiters->leader_sleeps = to_sleep;
    waiters->leader_saw = rh->poller.changes;
    waiters->leader_wakes_at = MIN(wakes_at(wait), rh->dp.next_tick);
}

static nanos sleep_on_links(struct wait *wait, struct poller_view *view, nanos now)
{
    rh_context *rh = wait->rh;
    struct waiters *waiters = &rh->waiters;
    bool armed = poller_arm_all(&rh->poller);
    take_lead(wait, view, true);
    int timeout_ms = armed ? clock_timeout_ms(now, waiters->leader_wakes_at) : 1;
    context_unlock(rh);
    poller_look(view, now, timeout_ms);
    context_lock(rh);
    if (waiters->leader_woken)
        poller_rearm(&rh->poller);
    waiters->leader_woken = false;
    waiters->leader_sleeps = false;
    return clock_now();
}

/* Waking a processor can take longer than a short spin. Two peers that had once fallen asleep would then each
 * answer just too late for the other, for good. */
static nanos spin_time(const rh_context *rh)
{
    nanos longest = rh->poller.count ? rh->settings.data.spin : 0;
    if (rh->waiters.oversubscribed)
        longest = MIN(longest, OVERSUBSCRIBED_SPIN_MAX);
    return rh->waiters.spins_long ? longest : longest / 5;
}

/* A program that watches the descriptor needs every link in the poll set. */
static enum busy_poll busy_poll_after(const struct wait *wait, bool slept)
{
    if (wait->rh->wait_fd.epoll >= 0)
        return BUSY_POLL_NONE;
    return slept || wait->rh->waiters.oversubscribed ? BUSY_POLL_RINGS : BUSY_POLL_ALL;
}

/* One turn as the leader: until something is ready, or it is wanted elsewhere. Returns the time. */
static nanos lead(struct wait *wait, nanos now)
{
    rh_context *rh = wait->rh;
    struct waiters *waiters = &rh->waiters;
    struct poller_view view;
    progress_thread_pause(rh);

    nanos began = now;
    bool sleeps = wait->deadline > now;
    bool gives_way = waiters->oversubscribed || now < waiters->followed_at + SHARING_LASTS;
    nanos spins_for = spin_time(rh);
    if (spins_for || !sleeps) {
        take_lead(wait, &view, false);
        nanos until = MIN(now + spins_for, waiters->leader_wakes_at);
        context_unlock(rh);
        sleeps = !(gives_way ? give_way(rh, &view, &now, until) : spin(rh, &view, &now, until));
        context_lock(rh);
        sleeps = sleeps && now < waiters->leader_wakes_at && !atomic_load(&waiters->interrupt);
    }
    if (sleeps)
        now = sleep_on_links(wait, &view, now);
    waiters->spins_long = now - began < rh->settings.data.spin && now < waiters->leader_wakes_at;
    waiters->leader = NULL;
    rh->dp.dispatch_follows = !waiters->dispatching;
    deliver(rh, &view, now, busy_poll_after(wait, sleeps));
    return now;
}

static nanos follow(struct wait *wait, nanos now)
{
    rh_context *rh = wait->rh;
    nanos until = wakes_at(wait);
    if (until <= now)
        return now;
    context_publish(rh);
    if (wait->is_over(wait))
        return now;
    struct sleeper sleeper;
    wait->sleeper = &sleeper;
    rh->waiters.followed_at = now;
    lock_sleep(&rh->lock, &sleeper, MIN(now + spin_time(rh), until), until);
    wait->sleeper = NULL;
    return clock_now();
}

static bool take_turn(struct wait *wait, nanos now)
{
    rh_context *rh = wait->rh;
    list_append(&rh->waiters.all, &wait->node);
    rh->dp.waiting++;
    if (UNLIKELY(rh->dp.unattended)) {
        rh->dp.now = MAX(rh->dp.now, now);
        dataplane_attend_all(&rh->dp);
    }
    now = rh->waiters.leader ? follow(wait, now) : lead(wait, now);
    rh->dp.waiting--;
    rh->dp.waited_at = now;
    list_remove(&wait->node);
    if (UNLIKELY(now >= MIN(wait->attended + ATTEND_EVERY, wait->deadline)) && wait->peer >= 0) {
        wait->attended = now;
        rh->dp.now = MAX(rh->dp.now, now);
        dataplane_attend(&rh->dp, wait->peer, wait->began);
    }
    if (may_dispatch(rh))
        dispatch(rh);
    return now < wait->deadline;
}

static bool may_spin_under_lock(const rh_context *rh, nanos now)
{
    const struct waiters *waiters = &rh->waiters;
    return poller_has_only_rings_due(&rh->poller, now) && list_empty(&waiters->all) &&
           !waiters->oversubscribed && now >= waiters->followed_at + SHARING_LASTS &&
           now < rh->dp.next_tick && !rh->dp.unattended && rh->settings.data.spin;
}

/* An answer through shared memory often comes sooner than the lock can be given up and taken again. So a
 * thread that is alone first looks at the rings for a few microseconds with the lock held. True if the wait
 * is over. */
static FLATTEN bool spin_under_lock(struct wait *wait, nanos now)
{
    rh_context *rh = wait->rh;
    struct dataplane *dp = &rh->dp;
    progress_thread_pause(rh);
    dp->now = MAX(dp->now, now);
    dp->waited_at = now;
    for (size_t looks = 0; looks < RING_LOOKS_UNDER_LOCK && !lock_is_wanted(&rh->lock);
         looks += rh->poller.ring_count) {
        if (!poller_visit_rings(&rh->poller)) {
            cpu_relax();
            continue;
        }
        dp->wants_reading = false;
        dataplane_run_deferred(dp);
        if (may_dispatch(rh) || !rh->poller.ring_count)
            return false;
        if (wait->is_over(wait))
            return true;
        dataplane_uncork(dp);
    }
    return false;
}

void wait_prepare(rh_context *rh)
{
    dataplane_uncork(&rh->dp);
    if (UNLIKELY(may_dispatch(rh)))
        dispatch(rh);
}

NOINLINE rh_status wait_until(struct wait *wait, int timeout_ms)
{
    wait_prepare(wait->rh);
    return wait_prepared(wait, timeout_ms);
}

NOINLINE rh_status wait_prepared(struct wait *wait, int timeout_ms)
{
    rh_context *rh = wait->rh;
    bool over = wait->is_over(wait);
    if (over && !wait->always_looks)
        return RH_OK;

    nanos now = clock_now();
    wait->began = now;
    wait->attended = now;
    wait->deadline = over ? now : clock_deadline(now, timeout_ms);
    if (wait->deadline > now && may_spin_under_lock(rh, now)) {
        if (spin_under_lock(wait, now))
            return RH_OK;
        wait_prepare(rh);
        if (wait->is_over(wait))
            return RH_OK;
    }
    for (bool in_time = true; in_time && context_is_usable(rh); now = clock_now()) {
        in_time = take_turn(wait, now);
        if (wait->is_over(wait))
            return RH_OK;
        dataplane_uncork(&rh->dp);
        if (wait->is_over(wait))
            return RH_OK;
    }
    return RH_TIMEOUT;
}
