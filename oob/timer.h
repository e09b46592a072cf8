/* Any number of timers on a platform's one alarm. Setting one cannot fail. A timer that is due "soon" runs
 * once the event at hand has been dealt with, which is how modules put off work until it is safe. */
#pragma once

#include "base/list.h"
#include "oob/platform.h"

struct timers {
    struct platform *platform;
    struct list pending; /* earliest first */
    nanos alarm;
    bool running;
};

struct timer {
    struct list node;
    struct timers *timers;
    nanos due;
    void (*fire)(void *owner);
    void *owner;
};

void timers_init(struct timers *timers, struct platform *platform);

void timer_init(struct timer *timer, struct timers *timers, void (*fire)(void *owner), void *owner);

/* NEVER stops it. */
void timer_set(struct timer *timer, nanos due);

/* Like timer_set(), but never puts it off. */
void timer_hasten(struct timer *timer, nanos due);

static inline void timer_soon(struct timer *timer)
{
    timer_hasten(timer, 0);
}

static inline void timer_stop(struct timer *timer)
{
    timer_set(timer, NEVER);
}
