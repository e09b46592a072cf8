/* Contexts come and go, and leave nothing behind. The sanitizers judge memory and races. */
#include "campaign.h"

#include <pthread.h>
#include <railhead.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 1000, PATIENCE_MS = 60000, TAG = 7 };

static rh_status open_rank(const char *rank, const char *size, rh_context **rh, rh_error *why)
{
    const char *settings[] = {rank, size, "job=rounds", "key=a key for the rounds", "network.include=lo",
                              NULL};
    return rh_open(&(rh_options){.flags = RH_NO_ENVIRONMENT | RH_NO_LAUNCHER, .settings = settings}, rh, why);
}

static bool pass_number(rh_context *const pair[2], int number)
{
    int got = -1;
    rh_request *received;
    return rh_join(pair[0], rh_uri(pair[0]), NULL) == RH_OK &&
           rh_join(pair[1], rh_uri(pair[0]), NULL) == RH_OK &&
           rh_recv(pair[1], 0, TAG, RH_EXACT_TAG, &got, sizeof got, &received) == RH_OK &&
           rh_send(pair[0], 1, TAG, &number, sizeof number, NULL) == RH_OK &&
           rh_wait(pair[1], received, PATIENCE_MS, NULL) == RH_OK && got == number;
}

static bool run_round(int number, rh_error *why)
{
    rh_context *pair[2];
    return open_rank("rank=0", "size=2", &pair[0], why) == RH_OK &&
           open_rank("rank=1", "size=2", &pair[1], why) == RH_OK && pass_number(pair, number) &&
           rh_finalize(pair[number % 2], PATIENCE_MS, why) == RH_OK &&
           rh_finalize(pair[1 - number % 2], PATIENCE_MS, why) == RH_OK;
}

static atomic_int rounds_begun, rounds_passed;

static void *run_rounds(void *why)
{
    for (int number; (number = rounds_begun++) < ROUNDS && run_round(number, why);)
        rounds_passed++;
    return NULL;
}

static void a_thousand_jobs_leave_nothing_behind(void **state)
{
    (void)state;
    size_t descriptors = open_descriptors();
    pthread_t threads[THREADS];
    rh_error why[THREADS] = {0};
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_rounds, &why[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        assert_string_equal(why[i].message, "");
    assert_int_equal(rounds_passed, ROUNDS);
    assert_int_equal(open_descriptors(), descriptors);
}

/* Here every way to a descriptor is shut at once, also those to which a library falls back. */
static void opening_may_run_out_of_descriptors_anywhere(void **state)
{
    (void)state;
    size_t descriptors = open_descriptors();
    struct rlimit usual;
    assert_return_code(getrlimit(RLIMIT_NOFILE, &usual), 0);
    rh_context *rh = NULL;
    for (rlim_t limit = 0; !rh; limit++) {
        rh_error why;
        assert_return_code(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max}), 0);
        rh_status status = open_rank("rank=0", "size=2", &rh, &why);
        assert_return_code(setrlimit(RLIMIT_NOFILE, &usual), 0);
        if (status != RH_OK && !strstr(why.message, "Too many open files"))
            fail_msg("with %lu descriptors: %s", limit, why.message);
    }
    rh_finalize(rh, 0, NULL);
    assert_int_equal(open_descriptors(), descriptors);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opening_may_run_out_of_descriptors_anywhere),
        cmocka_unit_test(a_thousand_jobs_leave_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
