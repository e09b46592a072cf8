/* Senders that are ahead of their receivers. */
#include "job.h"

#include <signal.h>
#include <string.h>

enum { BUDGET = 1 << 20, FLOOD_MAX = 100000 };
#define SMALL_BUDGETS "data.receive_budget=1MiB", "data.replay_budget=1MiB"

static rh_status send_numbered(uint32_t number)
{
    uint32_t data[COPIED / 4] = {number};
    return rh_send(rank[0], 1, TAG, data, sizeof data, NULL);
}

/* Returns how many were accepted before "busy" lasted. */
static uint32_t flood(void)
{
    for (uint32_t count = 0; count < FLOOD_MAX;) {
        rh_status status = send_numbered(count);
        count += status == RH_OK;
        if (status != RH_OK)
            gives(RH_BUSY, status);
        if (status == RH_BUSY && rh_poll(rank[0], A_WHILE) == RH_TIMEOUT)
            return count;
    }
    fail_msg("the sender was never held back");
    return 0;
}

static void drain(uint32_t count)
{
    for (uint32_t number = 0; number < count; number++) {
        uint32_t data[COPIED / 4];
        rh_request *received;
        ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, data, sizeof data, &received));
        completes(rank[1], received);
        assert_int_equal(data[0], number);
    }
}

static void flood_is_bounded_on_both_sides_and_then_arrives_in_order(void **state)
{
    (void)state;
    start_job(2, SMALL_BUDGETS);
    exchange(0, 1);
    uint32_t count = flood();
    assert_in_range(counters_of(rank[1], 0).bytes_held, 0, BUDGET);
    assert_in_range(counters_of(rank[0], 1).bytes_kept, 1, BUDGET);
    drain(count);
    assert_int_equal(counters_of(rank[1], 0).bytes_held, 0);
}

static void send_past_the_credit(uint32_t count)
{
    for (uint32_t number = 0; number < count; number++)
        poll_until(rank[0], send_numbered(number) == RH_OK);
}

static void awaited_message_passes_those_that_fill_the_budget(void **state)
{
    (void)state;
    enum { COUNT = 500 };
    start_job(2, "data.receive_budget=1MiB");
    send_past_the_credit(COUNT);
    exchange(0, 1);
    drain(COUNT);
}

static void probed_message_passes_them_too(void **state)
{
    (void)state;
    start_job(2, "data.receive_budget=1MiB");
    send_past_the_credit(500);
    ok(rh_send(rank[0], 1, TAG + 1, NULL, 0, NULL));
    ok(rh_probe(rank[1], 0, TAG + 1, RH_EXACT_TAG, PATIENCE, NULL, NULL));
}

static void only_messages_before_the_awaited_one_are_announced(void **state)
{
    (void)state;
    enum { COUNT = 500 };
    start_job(2, "data.receive_budget=1MiB");
    send_past_the_credit(COUNT);
    ok(rh_send(rank[0], 1, TAG + 1, NULL, 0, NULL));
    send_past_the_credit(COUNT);
    ok(rh_probe(rank[1], 0, TAG + 1, RH_EXACT_TAG, PATIENCE, NULL, NULL));
    gives(RH_TIMEOUT, rh_probe(rank[1], 0, TAG + 2, RH_EXACT_TAG, A_WHILE, NULL, NULL));
    assert_int_equal(counters_of(rank[1], 0).messages_received, COUNT + 1);
    drain(COUNT);
    drain(COUNT);
}

static void many_awaited_messages_pass_in_any_order(void **state)
{
    (void)state;
    enum { COUNT = 500, AWAITED = 20 };
    start_job(2, "data.receive_budget=1MiB");
    send_past_the_credit(COUNT);
    rh_request *received[AWAITED];
    for (uint64_t i = 0; i < AWAITED; i++) {
        ok(rh_recv(rank[1], 0, TAG + AWAITED - i, RH_EXACT_TAG, NULL, 0, &received[i]));
        ok(rh_send(rank[0], 1, TAG + 1 + i, NULL, 0, NULL));
    }
    ok(rh_wait_all(rank[1], received, AWAITED, PATIENCE, NULL, NULL));
    drain(COUNT);
}

static void send_that_waits_for_credit_can_be_cancelled(void **state)
{
    (void)state;
    start_job(2, "data.receive_budget=1MiB");
    send_past_the_credit(500);
    rh_request *sent;
    ok(rh_send(rank[0], 1, TAG + 1, zeros(EAGER), EAGER, &sent));
    ok(rh_cancel(rank[0], sent));
    ends_with(RH_CANCELLED, rank[0], sent);
    drain(500);
    exchange(0, 1);
    gives(RH_TIMEOUT, rh_probe(rank[1], 0, 0, RH_ANY_TAG, 0, NULL, NULL));
}

static void send_or_drain(int number)
{
    enum { COUNT = 5000 };
    for (uint32_t i = 0; i < COUNT; i++) {
        uint32_t data[COPIED / 4];
        rh_request *received;
        if (number == 1) {
            must(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, data, sizeof data, &received) == RH_OK);
            must(rh_wait(rank[1], received, PATIENCE, NULL) == RH_OK && data[0] == i);
        }
        while (number == 0 && send_numbered(i) == RH_BUSY)
            must(rh_poll(rank[0], PATIENCE) == RH_OK);
    }
}

static void poll_wakes_a_sender_that_was_told_busy(void **state)
{
    (void)state;
    start_job(2, SMALL_BUDGETS, "data.spin=0");
    run_threads(2, send_or_drain);
}

static void accesses_to_a_stopped_peer_end_in_busy_and_resume(void **state)
{
    (void)state;
    rh_key key = start_job_with_child(8);
    uint64_t *fetched = zeros(sizeof *fetched);
    const rh_update add = {RH_ADD, 8, 1, 0, fetched};
    stop_child();
    uint64_t count = 0;
    rh_status status;
    while ((status = rh_atomic(rank[0], 1, key, 0, &add, NULL, NULL)) == RH_OK)
        assert_true(++count < FLOOD_MAX);
    gives(RH_BUSY, status);
    ok(rh_send(rank[0], 0, TAG, NULL, 0, NULL));
    signal_child(SIGCONT);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    assert_int_equal(*fetched, count - 1);
}

static void burst_takes_few_writes_and_leaves_without_another_call(void **state)
{
    (void)state;
    enum { COUNT = 200 };
    start_job(2);
    exchange(0, 1);
    for (uint32_t number = 0; number < COUNT; number++)
        ok(rh_send(rank[0], 1, TAG, &number, sizeof number, NULL));
    drain(COUNT);
    assert_true(strcmp(link_name(), "tcp") != 0 || counters_of(rank[0], 1).writes < COUNT);
}

static void lone_message_after_a_burst_leaves_within_its_call(void **state)
{
    (void)state;
    enum { COUNT = 20 };
    start_job(2);
    exchange(0, 1);
    for (uint32_t number = 0; number < COUNT; number++)
        ok(rh_send(rank[0], 1, TAG, &number, sizeof number, NULL));
    drain(COUNT);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    uint64_t before = counters_of(rank[0], 1).bytes_sent;
    ok(rh_send(rank[0], 1, TAG, zeros(COPIED), COPIED, NULL));
    assert_true(counters_of(rank[0], 1).bytes_sent >= before + COPIED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(flood_is_bounded_on_both_sides_and_then_arrives_in_order),
        job_test(awaited_message_passes_those_that_fill_the_budget),
        job_test(probed_message_passes_them_too),
        job_test(only_messages_before_the_awaited_one_are_announced),
        job_test(many_awaited_messages_pass_in_any_order),
        job_test(send_that_waits_for_credit_can_be_cancelled),
        job_test(poll_wakes_a_sender_that_was_told_busy),
        job_test(accesses_to_a_stopped_peer_end_in_busy_and_resume),
        job_test(burst_takes_few_writes_and_leaves_without_another_call),
        job_test(lone_message_after_a_burst_leaves_within_its_call),
    };
    return run_on_every_link(tests);
}
