/* A mutex whose uncontended path is inline. A pthread mutex would do, but its two calls were a quarter of
 * what a small send costs. All zeros is an open lock; it is not recursive, and needs no freeing. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>

enum lock_state { LOCK_OPEN, LOCK_HELD, LOCK_WANTED /* held, and somebody may be asleep on it */ };

struct lock {
    atomic_uint state;
};

/* What one thread sleeps on, until another wakes it under the same lock. */
struct sleeper {
    atomic_uint state;
};

void lock_contend(struct lock *lock) NOINLINE;
void lock_wake(struct lock *lock) NOINLINE;

static inline void lock_take(struct lock *lock)
{
    unsigned open = LOCK_OPEN;
    if (UNLIKELY(!atomic_compare_exchange_strong_explicit(&lock->state, &open, LOCK_HELD,
                                                          memory_order_acquire, memory_order_relaxed)))
        lock_contend(lock);
}

static inline void lock_give(struct lock *lock)
{
    if (UNLIKELY(atomic_exchange_explicit(&lock->state, LOCK_OPEN, memory_order_release) == LOCK_WANTED))
        lock_wake(lock);
}

/* Lets the lock go while it sleeps. Until `yields_until` it only yields the processor, so that waking it
 * costs no system call. It may also return early for no reason. */
void lock_sleep(struct lock *lock, struct sleeper *sleeper, nanos yields_until, nanos until);
void lock_wake_sleeper(struct sleeper *sleeper);
