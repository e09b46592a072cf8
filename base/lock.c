#include "base/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Returns at once unless the word still holds `value`. The time is absolute, on the monotonic clock. */
static void futex_wait(atomic_uint *word, unsigned value, nanos until)
{
    int saved = errno;
    struct timespec time = {until / SECOND, until % SECOND};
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

void lock_sleep(struct lock *lock, struct sleeper *sleeper, nanos until)
{
    atomic_store_explicit(&sleeper->roused, false, memory_order_relaxed);
    lock_give(lock);
    futex_wait(&sleeper->roused, false, until);
    lock_take(lock);
}

void lock_rouse(struct sleeper *sleeper)
{
    if (!atomic_exchange_explicit(&sleeper->roused, true, memory_order_relaxed))
        futex_wake(&sleeper->roused);
}
