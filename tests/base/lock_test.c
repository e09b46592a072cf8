#include "base/lock.h"

#include <pthread.h>
#include <sched.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { THREADS = 4, TURNS = 20000 };

struct shared {
    struct lock lock;
    struct sleeper sleeper;
    long count;
    int intrusions;
};

static void *count_up(void *argument)
{
    struct shared *shared = argument;
    for (int turn = 0; turn < TURNS; turn++) {
        lock_take(&shared->lock);
        long before = shared->count;
        if (turn % 1000 == 0)
            sched_yield();
        shared->count = before + 1;
        if (shared->count == (long)THREADS * TURNS)
            lock_wake_sleeper(&shared->sleeper);
        lock_give(&shared->lock);
    }
    return NULL;
}

static void one_thread_at_a_time_holds_it_and_the_last_wakes_a_sleeper(void **state)
{
    (void)state;
    struct shared shared = {0};
    pthread_t threads[THREADS];
    lock_take(&shared.lock);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_up, &shared), 0);
    while (shared.count < (long)THREADS * TURNS)
        lock_sleep(&shared.lock, &shared.sleeper, clock_now() + 100 * MICROSECOND, NEVER);
    lock_give(&shared.lock);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(shared.count, THREADS * TURNS);
}

enum { INTRUSIONS = 300 };

static void *intrude(void *argument)
{
    struct shared *shared = argument;
    for (int turn = 0; turn < INTRUSIONS; turn++) {
        while (!atomic_load(&shared->lock.biased_to))
            sched_yield();
        lock_take(&shared->lock);
        long before = shared->count;
        sched_yield();
        shared->count = before + 1;
        shared->intrusions++;
        lock_give(&shared->lock);
    }
    return NULL;
}

static void another_thread_takes_it_from_its_favourite_again_and_again(void **state)
{
    (void)state;
    struct shared shared = {0};
    lock_allow_bias(&shared.lock);
    assert_true(shared.lock.may_be_biased);
    pthread_t intruder;
    assert_int_equal(pthread_create(&intruder, NULL, intrude, &shared), 0);
    long own = 0;
    for (bool done = false; !done; own++) {
        lock_take(&shared.lock);
        long before = shared.count;
        if (own % 5000 == 0)
            sched_yield();
        shared.count = before + 1;
        done = shared.intrusions == INTRUSIONS;
        lock_give(&shared.lock);
    }
    pthread_join(intruder, NULL);
    assert_int_equal(shared.count, own + INTRUSIONS);
}

static void a_sleep_ends_at_its_deadline_with_the_lock_held(void **state)
{
    (void)state;
    struct shared shared = {0};
    lock_take(&shared.lock);
    nanos until = clock_now() + 2 * MILLISECOND;
    lock_sleep(&shared.lock, &shared.sleeper, 0, until);
    assert_true(clock_now() >= until);
    assert_int_equal(atomic_load(&shared.lock.state), LOCK_HELD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_thread_at_a_time_holds_it_and_the_last_wakes_a_sleeper),
        cmocka_unit_test(another_thread_takes_it_from_its_favourite_again_and_again),
        cmocka_unit_test(a_sleep_ends_at_its_deadline_with_the_lock_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
