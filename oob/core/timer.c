#include "oob/core/timer.h"

#define LATENESS_MAX (100 * MILLISECOND)

static nanos first_due(const struct timers *timers)
{
    return timers->pending.first ? timers->pending.first->key : NEVER;
}

static nanos platform_now(const struct timers *timers)
{
    return timers->platform->calls->now(timers->platform);
}

static nanos time_at(const struct timers *timers, nanos real)
{
    return MIN(real - timers->lag, timers->stops_at);
}

nanos timers_now(const struct timers *timers)
{
    return time_at(timers, platform_now(timers));
}

nanos timers_convert(const struct timers *timers, nanos time)
{
    nanos real = platform_now(timers);
    nanos now = time_at(timers, real);
    nanos stood_at = now == timers->stops_at ? now : timers->stood_at;
    return time == NEVER ? NEVER : MAX(time - real + now, stood_at);
}

/* Lets the clock go on from where it is, or has stopped. */
static nanos restart_clock(struct timers *timers)
{
    nanos real = platform_now(timers);
    nanos now = time_at(timers, real);
    if (now == timers->stops_at)
        timers->stood_at = now;
    timers->lag = real - now;
    timers->stops_at = NEVER;
    return now;
}

static void update_alarm(struct timers *timers)
{
    nanos due = first_due(timers);
    if (timers->running || due >= timers->alarm)
        return;
    nanos now = timers_now(timers);
    timers->alarm = due;
    timers->stops_at = MIN(timers->stops_at, MAX(due, now) + LATENESS_MAX);
    timers->platform->calls->set_alarm(timers->platform, due + timers->lag);
}

static void ring(void *owner)
{
    struct timers *timers = owner;
    nanos now = restart_clock(timers);
    timers->stops_at = now + LATENESS_MAX;
    timers->running = true;
    while (first_due(timers) <= now) {
        struct timer *timer = CONTAINER_OF(timers->pending.first, struct timer, node);
        timer_stop(timer);
        timer->fire(timer->owner);
    }
    restart_clock(timers);
    timers->running = false;
    timers->alarm = NEVER;
    update_alarm(timers);
}

void timers_init(struct timers *timers, struct platform *platform)
{
    *timers = (struct timers){.platform = platform, .alarm = NEVER, .stops_at = NEVER};
    platform->alarm = ring;
    platform->owner = timers;
}

void timer_init(struct timer *timer, struct timers *timers, void (*fire)(void *owner), void *owner)
{
    *timer = (struct timer){.timers = timers, .due = NEVER, .fire = fire, .owner = owner};
}

void timer_set(struct timer *timer, nanos due)
{
    if (timer->due != NEVER)
        heap_remove(&timer->timers->pending, &timer->node);
    timer->due = due;
    if (due == NEVER)
        return;
    heap_insert(&timer->timers->pending, &timer->node, due);
    update_alarm(timer->timers);
}

void timer_hasten(struct timer *timer, nanos due)
{
    if (due < timer->due)
        timer_set(timer, due);
}
