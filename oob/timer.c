#include "oob/timer.h"

static struct timer *timer_of(struct list *node)
{
    return CONTAINER_OF(node, struct timer, node);
}

static void update_alarm(struct timers *timers)
{
    nanos due = list_empty(&timers->pending) ? NEVER : timer_of(timers->pending.next)->due;
    if (timers->running || due >= timers->alarm)
        return;
    timers->alarm = due;
    timers->platform->calls->set_alarm(timers->platform, due);
}

static void ring(void *owner)
{
    struct timers *timers = owner;
    nanos now = timers->platform->calls->now(timers->platform);
    timers->running = true;
    while (!list_empty(&timers->pending) && timer_of(timers->pending.next)->due <= now) {
        struct timer *timer = list_pop(&timers->pending, struct timer, node);
        timer->due = NEVER;
        timer->fire(timer->owner);
    }
    timers->running = false;
    timers->alarm = NEVER;
    update_alarm(timers);
}

void timers_init(struct timers *timers, struct platform *platform)
{
    *timers = (struct timers){.platform = platform, .alarm = NEVER};
    list_init(&timers->pending);
    platform->alarm = ring;
    platform->owner = timers;
}

void timer_init(struct timer *timer, struct timers *timers, void (*fire)(void *owner), void *owner)
{
    *timer = (struct timer){.timers = timers, .due = NEVER, .fire = fire, .owner = owner};
    list_init(&timer->node);
}

/* The last node that is due no later. Nearly all timers belong at one end, so it looks from both. */
static struct list *place_for(struct list *pending, nanos due)
{
    struct list *front = pending;
    struct list *back = pending->previous;
    for (; back != pending && timer_of(back)->due > due; back = back->previous, front = front->next)
        if (timer_of(front->next)->due > due)
            return front;
    return back;
}

void timer_set(struct timer *timer, nanos due)
{
    list_remove(&timer->node);
    timer->due = due;
    if (due == NEVER)
        return;
    list_insert_after(place_for(&timer->timers->pending, due), &timer->node);
    update_alarm(timer->timers);
}

void timer_hasten(struct timer *timer, nanos due)
{
    if (due < timer->due)
        timer_set(timer, due);
}
