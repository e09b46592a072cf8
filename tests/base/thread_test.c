#include "base/thread.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void *post(void *semaphore)
{
    sem_post(semaphore);
    return NULL;
}

static void a_wait_for_a_semaphore_ends_with_a_post_or_at_its_deadline(void **state)
{
    (void)state;
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    nanos deadline = clock_now() + 10 * MILLISECOND;
    assert_false(semaphore_wait_until(&semaphore, deadline));
    assert_true(clock_now() >= deadline);

    sem_post(&semaphore);
    assert_true(semaphore_wait_until(&semaphore, deadline));

    pthread_t thread;
    assert_int_equal(thread_start(&thread, post, &semaphore), 0);
    assert_true(semaphore_wait_until(&semaphore, NEVER));
    pthread_join(thread, NULL);
}

struct answer {
    sem_t given;
    int value;
};

static void *give_answer(void *argument)
{
    struct answer *answer = argument;
    answer->value = 42;
    sem_post(&answer->given);
    return NULL;
}

/* ThreadSanitizer must see this order too, or it reports a race in every caller. */
static void what_was_written_before_a_post_can_be_read_after_the_wait(void **state)
{
    (void)state;
    struct answer answer = {0};
    sem_init(&answer.given, 0, 0);
    pthread_t thread;
    assert_int_equal(thread_start(&thread, give_answer, &answer), 0);
    assert_true(semaphore_wait_until(&answer.given, NEVER));
    assert_int_equal(answer.value, 42);
    pthread_join(thread, NULL);
}

static void a_condition_keeps_the_monotonic_clock(void **state)
{
    (void)state;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition;
    condition_init(&condition);
    nanos deadline = clock_now() + 10 * MILLISECOND;
    struct timespec until = clock_timespec(deadline);
    pthread_mutex_lock(&lock);
    while (pthread_cond_timedwait(&condition, &lock, &until) != ETIMEDOUT)
        continue;
    pthread_mutex_unlock(&lock);
    assert_true(clock_now() >= deadline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_for_a_semaphore_ends_with_a_post_or_at_its_deadline),
        cmocka_unit_test(what_was_written_before_a_post_can_be_read_after_the_wait),
        cmocka_unit_test(a_condition_keeps_the_monotonic_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
