#include "job.h"

#include <malloc.h>
#include <signal.h>
#include <string.h>

static rh_request *expect(uint64_t tag, const rh_op *op)
{
    static const rh_layout nothing;
    rh_request *request;
    ok(rh_recv_with(rank[1], 0, tag, RH_EXACT_TAG, &nothing, op, &request));
    return request;
}

static void deliver(uint64_t tag)
{
    ok(rh_send(rank[0], 1, tag, NULL, 0, NULL));
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
}

static void wait_that_times_out_says_why_and_leaves_the_operation_running(void **state)
{
    (void)state;
    start_job(2);
    exchange(0, 1);
    rh_request *request = expect(TAG, NULL);
    rh_result result;
    gives(RH_TIMEOUT, rh_test(rank[1], request, NULL));
    int64_t began = now_ms();
    gives(RH_TIMEOUT, rh_wait(rank[1], request, A_WHILE, &result));
    assert_true(now_ms() - began >= A_WHILE);
    assert_says(result.message, "a receive from test.0");
    assert_says(result.message, "with tag 0x7 has no matching message");
    deliver(TAG);
    ok(rh_test(rank[1], request, NULL));
    gives(RH_INVALID, rh_test(rank[1], request, NULL));
}

static void wait_any_takes_the_lowest_that_is_done(void **state)
{
    (void)state;
    start_job(2);
    rh_request *requests[] = {NULL, expect(1, NULL), expect(2, NULL), expect(3, NULL)};
    size_t index;
    rh_result result;
    deliver(3);
    deliver(2);
    for (size_t expected = 2; expected <= 3; expected++) {
        ok(rh_wait_any(rank[1], requests, 4, PATIENCE, &index, &result));
        assert_true(index == expected && result.tag == expected && !requests[index]);
    }
    gives(RH_TIMEOUT, rh_wait_any(rank[1], requests, 4, 1, &index, &result));
    assert_says(result.message, "tag 0x1");
}

static void wait_all_frees_all_or_none_and_gives_the_first_failure(void **state)
{
    (void)state;
    start_job(2);
    rh_request *requests[] = {expect(1, NULL), NULL, expect(2, NULL), expect(3, NULL)};
    rh_result results[4];
    deliver(1);
    ok(rh_cancel(rank[1], requests[3]));
    rh_error why;
    gives(RH_TIMEOUT, rh_wait_all(rank[1], requests, 4, 1, NULL, &why));
    assert_says(why.message, "after 0.001 s");
    gives(RH_TIMEOUT, rh_wait_all(rank[1], requests, 4, 1, results, NULL));
    assert_says(results[2].message, "tag 0x2");
    ok(rh_send(rank[0], 1, 2, "x", 1, NULL));
    gives(RH_TRUNCATED, rh_wait_all(rank[1], requests, 4, PATIENCE, results, &why));
    assert_says(why.message, "bytes");
    assert_true(results[0].status == RH_OK && results[0].tag == 1 && results[1].status == RH_OK);
    assert_true(results[2].status == RH_TRUNCATED && results[3].status == RH_CANCELLED);
    assert_true(is_zero(requests, sizeof requests));
}

struct calls {
    int count;
    rh_result last;
};

static void count_call(rh_context *rh, const rh_result *result)
{
    (void)rh;
    struct calls *calls = result->user;
    calls->count++;
    calls->last = *result;
}

static void callback_runs_once_and_only_inside_a_wait(void **state)
{
    (void)state;
    start_job(2);
    struct calls *calls = zeros(sizeof *calls);
    rh_layout data = rh_buffer("abc", 3);
    ok(rh_send_with(rank[0], 1, TAG, &data, &(rh_op){.callback = count_call, .user = calls}, NULL));
    ok(rh_probe(rank[1], 0, TAG, RH_EXACT_TAG, PATIENCE, NULL, NULL));
    assert_int_equal(calls->count, 0);
    ok(rh_poll(rank[0], 0));
    ok(rh_poll(rank[0], 0));
    assert_true(calls->count == 1 && calls->last.peer == 1 && calls->last.length == 3);
}

static void queue_has_completions_in_the_order_that_they_happened(void **state)
{
    (void)state;
    start_job(2);
    rh_queue *queue;
    rh_result results[4];
    char marks[3];
    size_t count;
    ok(rh_queue_create(rank[1], &queue));
    for (size_t tag = 0; tag < 3; tag++)
        expect(tag, &(rh_op){.queue = queue, .user = &marks[tag]});
    gives(RH_TIMEOUT, rh_queue_read(rank[1], queue, results, 4, 1, &count));
    assert_int_equal(count, 0);
    deliver(2);
    deliver(0);
    gives(RH_BUSY, rh_queue_destroy(rank[1], queue));
    deliver(1);
    ok(rh_queue_read(rank[1], queue, results, 2, PATIENCE, &count));
    assert_true(count == 2 && results[0].user == &marks[2] && results[1].user == &marks[0]);
    ok(rh_queue_destroy(rank[1], queue));
}

static void receive_with_a_callback_or_a_queue_can_be_cancelled(void **state)
{
    (void)state;
    start_job(2);
    struct calls *calls = zeros(sizeof *calls);
    rh_request *request = expect(TAG, &(rh_op){.callback = count_call, .user = calls});
    gives(RH_INVALID, rh_test(rank[1], request, NULL));
    ok(rh_cancel(rank[1], request));
    ok(rh_poll(rank[1], 0));
    assert_true(calls->count == 1 && calls->last.status == RH_CANCELLED);
    gives(RH_INVALID, rh_cancel(rank[1], request));

    rh_queue *queue;
    ok(rh_queue_create(rank[1], &queue));
    ok(rh_cancel(rank[1], expect(TAG, &(rh_op){.queue = queue})));
    ok(rh_queue_destroy(rank[1], queue));
}

static void finalize_cancels_posted_receives_and_tells_every_callback(void **state)
{
    (void)state;
    enum { COUNT = 100000 };
    start_job(2);
    struct calls *calls = zeros(sizeof *calls);
    for (int i = 0; i < COUNT; i++)
        expect(TAG, &(rh_op){.callback = count_call, .user = calls});
    ok(leave(1, PATIENCE, NULL));
    assert_true(calls->count == COUNT && calls->last.status == RH_CANCELLED);
}

static void flush_completes_what_has_no_other_way_to_report(void **state)
{
    (void)state;
    start_job(3);
    uint8_t *data = pattern(LARGE, 1);
    uint8_t *memories[3];
    ok(rh_flush(rank[0], RH_ALL_PEERS, 0, NULL));
    for (int peer = 0; peer < 3; peer++) {
        memories[peer] = zeros(LARGE);
        rh_key key = offer(rank[peer], memories[peer], LARGE, RH_WRITE);
        ok(rh_put(rank[0], peer, key, 8, data + 8, LARGE - 8, NULL));
        ok(rh_put(rank[0], peer, key, 0, data, 8, NULL));
        ok(rh_send(rank[0], peer, TAG, NULL, 0, NULL));
    }
    ok(rh_flush(rank[0], RH_ALL_PEERS, PATIENCE, NULL));
    for (int peer = 0; peer < 3; peer++) {
        assert_int_equal(counters_of(rank[peer], 0).messages_received, 1);
        assert_true(!memcmp(memories[peer], data, LARGE));
    }
}

static void flush_waits_for_a_large_send_only_if_nothing_else_will(void **state)
{
    (void)state;
    start_job(2);
    uint8_t *data = zeros(LARGE);
    rh_request *sent;
    rh_error why;
    ok(rh_send(rank[0], 1, 1, data, LARGE, &sent));
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    ok(rh_send(rank[0], 1, 2, data, LARGE, NULL));
    gives(RH_TIMEOUT, rh_flush(rank[0], 1, A_WHILE, &why));
    assert_says(why.message, "with tag 0x2 waits for a matching receive");
    expect(2, NULL);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
}

static void flush_that_is_tried_again_and_again_takes_no_more_memory(void **state)
{
    (void)state;
    rh_key key = start_job_with_child(8);
    stop_child();
    ok(rh_put(rank[0], 1, key, 8, "x", 1, NULL));
    size_t before = mallinfo2().uordblks;
    for (int i = 0; i < 5000; i++)
        gives(RH_TIMEOUT, rh_flush(rank[0], 1, 0, NULL));
    assert_true(mallinfo2().uordblks < before + (256 << 10));
    signal_child(SIGCONT);
    gives(RH_REFUSED, rh_flush(rank[0], 1, PATIENCE, NULL));
}

static void poll_with_a_timeout_ends_for_news_and_otherwise_times_out(void **state)
{
    (void)state;
    start_job(2);
    exchange(0, 1);
    ok(rh_poll(rank[1], 0));
    poll_until(rank[1], rh_poll(rank[1], 1) == RH_TIMEOUT);
    deliver(TAG);
    ok(rh_poll(rank[1], PATIENCE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(wait_that_times_out_says_why_and_leaves_the_operation_running),
        job_test(wait_any_takes_the_lowest_that_is_done),
        job_test(wait_all_frees_all_or_none_and_gives_the_first_failure),
        job_test(callback_runs_once_and_only_inside_a_wait),
        job_test(queue_has_completions_in_the_order_that_they_happened),
        job_test(receive_with_a_callback_or_a_queue_can_be_cancelled),
        job_test(finalize_cancels_posted_receives_and_tells_every_callback),
        job_test(flush_completes_what_has_no_other_way_to_report),
        job_test(flush_waits_for_a_large_send_only_if_nothing_else_will),
        job_test(flush_that_is_tried_again_and_again_takes_no_more_memory),
        job_test(poll_with_a_timeout_ends_for_news_and_otherwise_times_out),
    };
    return run_on_every_link(tests);
}
