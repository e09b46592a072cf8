#include "base/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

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

void lock_contend(struct lock *lock)
{
    while (atomic_exchange_explicit(&lock->state, LOCK_WANTED, memory_order_acquire) != LOCK_OPEN)
        futex_wait(&lock->state, LOCK_WANTED, NEVER);
}

void lock_wake(struct lock *lock)
{
    futex_wake(&lock->state);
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
