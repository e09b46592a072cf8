#include "base/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Ending a bias costs a few microseconds, which this many uses earn back many times. */
enum { RUN_FOR_BIAS = 4096 };

enum sleeper_state { SLEEPER_YIELDING, SLEEPER_ASLEEP, SLEEPER_WOKEN };

/* Returns at once unless the word still holds `value`. The time is absolute, on the monotonic clock. */
static void futex_wait(atomic_uint *word, unsigned value, nanos until)
{
    int saved = errno;
    struct timespec time = clock_timespec(until);
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value, until == NEVER ? NULL : &time, NULL,
            FUTEX_BITSET_MATCH_ANY);
    errno = saved;
}

static void futex_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

void lock_allow_bias(struct lock *lock)
{
    lock->may_be_biased = !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

/* After the barrier, the favourite's flag is visible here, or else the favourite sees that the bias has
 * ended. If a seccomp filter has since forbidden the call, a pause lets the other processors' stores come to
 * rest as well. */
static void end_bias(struct lock *lock)
{
    int saved = errno;
    atomic_store(&lock->biased_to, 0);
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0)) {
        lock->may_be_biased = false;
        for (nanos until = clock_now() + 20 * MILLISECOND; clock_now() < until;)
            sched_yield();
    }
    errno = saved;
    while (atomic_load(&lock->favourite_inside))
        futex_wait(&lock->favourite_inside, 1, NEVER);
}

void lock_take_mutex(struct lock *lock)
{
    unsigned open = LOCK_OPEN;
    if (!atomic_compare_exchange_strong_explicit(&lock->state, &open, LOCK_HELD, memory_order_acquire,
                                                 memory_order_relaxed))
        while (atomic_exchange_explicit(&lock->state, LOCK_WANTED, memory_order_acquire) != LOCK_OPEN)
            futex_wait(&lock->state, LOCK_WANTED, NEVER);
    if (UNLIKELY(atomic_load_explicit(&lock->biased_to, memory_order_relaxed)))
        end_bias(lock);
    lock->held_by_bias = false;

    uintptr_t self = (uintptr_t)pthread_self();
    lock->run = self == lock->last_holder ? lock->run + 1 : 0;
    lock->last_holder = self;
    if (lock->run >= RUN_FOR_BIAS && lock->may_be_biased && self != lock->background &&
        (!lock->favourite || lock->favourite == self)) {
        lock->favourite = self;
        atomic_store_explicit(&lock->biased_to, self, memory_order_relaxed);
    }
}

void lock_give_mutex(struct lock *lock)
{
    if (UNLIKELY(atomic_exchange_explicit(&lock->state, LOCK_OPEN, memory_order_release) == LOCK_WANTED))
        futex_wake(&lock->state);
}

void lock_wake_unbiasing(struct lock *lock)
{
    futex_wake(&lock->favourite_inside);
}

void lock_sleep(struct lock *lock, struct sleeper *sleeper, nanos yields_until, nanos until)
{
    unsigned yielding = SLEEPER_YIELDING;
    atomic_init(&sleeper->state, yielding);
    lock_give(lock);
    while (atomic_load(&sleeper->state) == yielding && clock_now() < yields_until)
        sched_yield();
    if (atomic_compare_exchange_strong(&sleeper->state, &yielding, SLEEPER_ASLEEP))
        futex_wait(&sleeper->state, SLEEPER_ASLEEP, until);
    lock_take(lock);
}

void lock_wake_sleeper(struct sleeper *sleeper)
{
    if (atomic_exchange(&sleeper->state, SLEEPER_WOKEN) == SLEEPER_ASLEEP)
        futex_wake(&sleeper->state);
}
