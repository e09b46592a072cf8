/* What a small message costs, and how its receiver learns of it. */
#include "hosts.h"

#include <stdlib.h>

enum { ROUNDS = 2000, SLEEPS = 200 };

static void play_ping_pong(int number)
{
    for (int turn = 0; turn < 2 * SLEEPS; turn++) {
        rh_request *request;
        if (turn % 2 == number)
            must(rh_send(rank[number], 1 - number, TAG, NULL, 0, &request) == RH_OK);
        else
            must(rh_recv(rank[number], 1 - number, TAG, RH_EXACT_TAG, NULL, 0, &request) == RH_OK);
        must(rh_wait(rank[number], request, PATIENCE, NULL) == RH_OK);
    }
}

static void sleeping_waiter_is_woken_by_the_completion_channel(void **state)
{
    (void)state;
    model_reset(ONE_PORT);
    connect_hosts("data.spin=0");
    await_rdma(1);
    struct model_counts before = model_counts();
    run_threads(2, play_ping_pong);
    assert_true(model_counts().writes >= before.writes + 2 * (uint64_t)SLEEPS);
    assert_true(model_counts().completion_events > before.completion_events);
}

/* The sanitizers have allocators of their own. */
#if defined __GLIBC__ && !defined __SANITIZE_ADDRESS__ && !defined __SANITIZE_THREAD__
#define COUNTS_ALLOCATIONS

static _Thread_local size_t allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming) */

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

__attribute__((visibility("default"))) void *calloc(size_t nmemb, size_t size)
{
    allocations++;
    return __libc_calloc(nmemb, size);
}

/* Pools grow now and then, with the number of messages that await an acknowledgement. */
static void small_message_allocates_nothing(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    assert_true(allocations > 0);
    size_t before = 0;
    for (int round = -ROUNDS; round < ROUNDS; round++) {
        before = round ? before : allocations;
        exchange(0, 1);
        exchange(1, 0);
    }
    assert_in_range(allocations - before, 0, ROUNDS / 100);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        hosts_test(sleeping_waiter_is_woken_by_the_completion_channel),
#ifdef COUNTS_ALLOCATIONS
        hosts_test(small_message_allocates_nothing),
#endif
    };
    return run_sealed(tests) + run_with_auth(tests);
}
