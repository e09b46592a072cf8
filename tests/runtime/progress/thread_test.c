#include "job.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum { PAIRS = 6, VOLLEYS = 150 };

/* Each thread waits for what only its partner sends, so that one lost wake-up stops both. */
static void volley(int number)
{
    rh_context *rh = rank[number % 2];
    rh_peer other = 1 - number % 2;
    uint64_t tag = (uint64_t)number / 2;
    for (int count = 0; count < 2 * VOLLEYS; count++) {
        int ball = count;
        rh_request *request;
        must((count % 2 == number % 2
                  ? rh_send(rh, other, tag, &ball, sizeof ball, &request)
                  : rh_recv(rh, other, tag, RH_EXACT_TAG, &ball, sizeof ball, &request)) == RH_OK);
        must(rh_wait(rh, request, PATIENCE, NULL) == RH_OK && ball == count);
    }
}

static void many_threads_send_and_wait_at_once(void **state)
{
    (void)state;
    start_job(2);
    run_threads(2 * PAIRS, volley);
}

static void many_threads_send_and_sleep_at_once(void **state)
{
    (void)state;
    start_job(2, "data.spin=0");
    run_threads(2 * PAIRS, volley);
}

static atomic_int running;

static void raise_flag(rh_context *rh, const rh_result *result)
{
    (void)rh;
    must(running++ == 0);
    sched_yield();
    *(atomic_bool *)result->user = true;
    running--;
}

static void poll_for_own_flag(int number)
{
    static const rh_layout nothing;
    for (int count = 0; count < VOLLEYS; count++) {
        atomic_bool flag = false;
        rh_op op = {.callback = raise_flag, .user = &flag};
        must(rh_recv_with(rank[0], 1, (uint64_t)number, RH_EXACT_TAG, &nothing, &op, NULL) == RH_OK);
        must(rh_send(rank[1], 0, (uint64_t)number, NULL, 0, NULL) == RH_OK);
        must(rh_poll(rank[1], 0) == RH_OK);
        while (!flag)
            must(rh_poll(rank[0], PATIENCE) == RH_OK);
    }
}

static void callbacks_run_one_at_a_time_whichever_thread_polls(void **state)
{
    (void)state;
    start_job(2);
    run_threads(4, poll_for_own_flag);
}

static void poll_once(int number)
{
    (void)number;
    must(rh_poll(rank[0], PATIENCE) == RH_OK);
}

static void poll_does_not_miss_what_another_thread_heard_first(void **state)
{
    (void)state;
    start_job(1);
    ok(rh_poll(rank[0], 0));
    ok(rh_send(rank[0], 0, TAG, NULL, 0, NULL));
    run_threads(1, poll_once);
    ok(rh_poll(rank[0], A_WHILE));
}

static rh_request *shared;
static rh_status outcomes[3];

static void wait_or_cancel(int number)
{
    rh_request *idle;
    if (number > 0) {
        outcomes[number] = rh_wait(rank[0], shared, PATIENCE, NULL);
        return;
    }
    must(rh_recv(rank[0], 1, TAG + 1, RH_EXACT_TAG, NULL, 0, &idle) == RH_OK);
    must(rh_wait(rank[0], idle, A_WHILE, NULL) == RH_TIMEOUT);
    must(rh_cancel(rank[0], shared) == RH_OK);
}

static void cancel_wakes_every_waiter_and_only_one_gets_the_result(void **state)
{
    (void)state;
    start_job(2);
    ok(rh_recv(rank[0], 1, TAG, RH_EXACT_TAG, NULL, 0, &shared));
    run_threads(3, wait_or_cancel);
    assert_true((outcomes[1] == RH_CANCELLED && outcomes[2] == RH_INVALID) ||
                (outcomes[2] == RH_CANCELLED && outcomes[1] == RH_INVALID));
}

/* The sender makes no further call, and the only thread inside its context is asleep. */
static void sleep_or_burst(int number)
{
    enum { BURST = 20 };
    if (number == 0) {
        must(rh_wait(rank[0], shared, PATIENCE, NULL) == RH_OK);
        return;
    }
    must(rh_probe(rank[1], 0, TAG, RH_EXACT_TAG, A_WHILE, NULL, NULL) == RH_TIMEOUT);
    for (uint64_t tag = 1; tag <= BURST; tag++)
        must(rh_send(rank[0], 1, tag, NULL, 0, NULL) == RH_OK);
    must(rh_probe(rank[1], 0, BURST, RH_EXACT_TAG, PATIENCE, NULL, NULL) == RH_OK);
    must(rh_send(rank[1], 0, TAG, NULL, 0, NULL) == RH_OK);
}

static void burst_leaves_while_another_thread_sleeps_in_a_wait(void **state)
{
    (void)state;
    start_job(2);
    exchange(0, 1);
    ok(rh_recv(rank[0], RH_ANY_PEER, TAG, RH_EXACT_TAG, NULL, 0, &shared));
    run_threads(2, sleep_or_burst);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(many_threads_send_and_wait_at_once),
        job_test(many_threads_send_and_sleep_at_once),
        job_test(callbacks_run_one_at_a_time_whichever_thread_polls),
        job_test(poll_does_not_miss_what_another_thread_heard_first),
        job_test(cancel_wakes_every_waiter_and_only_one_gets_the_result),
        job_test(burst_leaves_while_another_thread_sleeps_in_a_wait),
    };
    return run_on_every_link(tests);
}
