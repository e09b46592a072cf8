/* This runs any number of timers on a platform's one alarm. Setting one cannot fail. A timer that is due
 * "soon" runs once the event at hand has been dealt with, which is how modules put off work until it is safe.
 *
 * The timers have a clock of their own, which stands still while one of them is long overdue. So time during
 * which this process did not get to run, on an overloaded host or in a suspended job, never counts against a
 * peer. */
#pragma once

#include "base/containers/heap.h"
#include "base/containers/list.h"
#include "oob/core/platform.h"

struct timers {
    struct platform *platform;
    struct heap pending;
    nanos alarm;
    bool running;
    nanos lag;      /* of their clock, behind the platform's */
    nanos stops_at; /* unless the alarm has rung by then */
    nanos stood_at; /* where it last stood still */
};

struct timer {
    struct heap_node node;
    struct timers *timers;
    nanos due; /* NEVER unless it is pending */
    void (*fire)(void *owner);
    void *owner;
};

void timers_init(struct timers *timers, struct platform *platform);

nanos timers_now(const struct timers *timers);

/* A time on the platform's clock, as one that is equally far from now on the timers', but not before they
 * last stood still. */
nanos timers_convert(const struct timers *timers, nanos time);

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
