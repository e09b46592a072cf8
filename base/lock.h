/* A biased mutex. Its atomic instructions were half of what a small send costs, and most programs call from
 * one thread.
 *
 * The first thread to take it many times in a row becomes its favourite. While the lock is biased, that
 * thread takes it by setting a plain flag. Any other thread takes the mutex, ends the bias, makes that known
 * to all processors by membarrier(2), and waits for the flag to clear. Another long run renews the bias.
 *
 * All zeros is an open lock that is never biased. It is not recursive, and needs no freeing. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum lock_state { LOCK_OPEN, LOCK_HELD, LOCK_WANTED /* held, and somebody may be asleep on it */ };

struct lock {
    atomic_uintptr_t biased_to; /* 0, or the favourite */
    atomic_uint
        favourite_inside; /* only the favourite writes this, which is why there is never a second one */
    atomic_uint state;

    /* For the holder. */
    bool held_by_bias;
    bool may_be_biased;
    uintptr_t favourite;
    uintptr_t background; /* a thread that must not become the favourite, or 0 */
    uintptr_t last_holder;
    unsigned run;
};

/* What one thread sleeps on, until another wakes it under the same lock. */
struct sleeper {
    atomic_uint state;
};

/* Lets it be biased, if the kernel allows. This is quickest while the process has one thread. */
void lock_allow_bias(struct lock *lock);

void lock_take_mutex(struct lock *lock) NOINLINE;
void lock_give_mutex(struct lock *lock) NOINLINE;
void lock_wake_unbiasing(struct lock *lock) COLD;

static inline void lock_leave_by_bias(struct lock *lock)
{
    atomic_store_explicit(&lock->favourite_inside, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(!atomic_load_explicit(&lock->biased_to, memory_order_relaxed)))
        lock_wake_unbiasing(lock);
}

static inline void lock_take(struct lock *lock)
{
    if (atomic_load_explicit(&lock->biased_to, memory_order_relaxed) == (uintptr_t)pthread_self()) {
        atomic_store_explicit(&lock->favourite_inside, 1, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        if (atomic_load_explicit(&lock->biased_to, memory_order_acquire)) {
            lock->held_by_bias = true;
            return;
        }
        lock_leave_by_bias(lock);
    }
    lock_take_mutex(lock);
}

static inline void lock_give(struct lock *lock)
{
    if (lock->held_by_bias)
        lock_leave_by_bias(lock);
    else
        lock_give_mutex(lock);
}

/* For its holder: whether another thread waits for it. */
static inline bool lock_is_wanted(const struct lock *lock)
{
    unsigned state = atomic_load_explicit(&lock->state, memory_order_relaxed);
    return state != (lock->held_by_bias ? LOCK_OPEN : LOCK_HELD);
}

/* Lets the lock go while it sleeps. Until `yields_until` it only yields the processor, so that waking it
 * costs no system call. It may also return early for no reason. */
void lock_sleep(struct lock *lock, struct sleeper *sleeper, nanos yields_until, nanos until);
void lock_wake_sleeper(struct sleeper *sleeper);
