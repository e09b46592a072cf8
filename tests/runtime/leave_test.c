/* Leaving, aborting and dying. */
#include "job.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static rh_event await_event(rh_context *rh, rh_event_kind kind)
{
    rh_event event;
    do
        ok(rh_event_read(rh, PATIENCE, &event));
    while (event.kind != kind);
    return event;
}

static void finalize_delivers_what_was_sent(void **state)
{
    (void)state;
    enum { COUNT = 100 };
    start_job(2);
    uint8_t *data = pattern(LARGE, 1);
    uint8_t *buffer = zeros(LARGE);
    uint8_t *memory = zeros(LARGE);
    rh_request *received;
    ok(rh_recv(rank[0], 1, TAG + 1, RH_EXACT_TAG, buffer, LARGE, &received));
    for (int i = 0; i < COUNT; i++)
        ok(rh_send(rank[1], 0, TAG, &i, sizeof i, NULL));
    ok(rh_send(rank[1], 0, TAG + 1, data, LARGE, NULL));
    ok(rh_put(rank[1], 0, offer(rank[0], memory, LARGE, RH_WRITE), 0, data, LARGE, NULL));
    ok(leave(1, PATIENCE, NULL));

    gives(RH_PEER_LEFT, await_event(rank[0], RH_EVENT_PEER_GONE).status);
    completes(rank[0], received);
    assert_true(!memcmp(buffer, data, LARGE) && !memcmp(memory, data, LARGE));
    for (int i = 0, number; i < COUNT; i++) {
        ok(rh_recv(rank[0], 1, TAG, RH_EXACT_TAG, &number, sizeof number, &received));
        completes(rank[0], received);
        assert_int_equal(number, i);
    }
    gives(RH_PEER_LEFT, rh_recv(rank[0], 1, TAG, RH_EXACT_TAG, NULL, 0, &received));
    gives(RH_PEER_LEFT, rh_probe(rank[0], 1, TAG, RH_EXACT_TAG, PATIENCE, NULL, NULL));
    gives(RH_PEER_LEFT, rh_send(rank[0], 1, TAG, NULL, 0, NULL));
}

static void finalize_says_what_it_could_not_deliver(void **state)
{
    (void)state;
    start_job(2);
    exchange(1, 0);
    rh_error why;
    ok(rh_send(rank[1], 0, TAG, zeros(LARGE), LARGE, NULL));
    gives(RH_TIMEOUT, leave(1, A_WHILE, &why));
    assert_says(why.message, "waits for a matching receive");
}

static void finalize_reports_a_refusal_that_no_flush_has(void **state)
{
    (void)state;
    start_job(2);
    rh_error why;
    ok(rh_put(rank[1], 0, rh_region_key(NULL), 0, "x", 1, NULL));
    gives(RH_REFUSED, leave(1, PATIENCE, &why));
    assert_says(why.message, "no region with that key");
}

static void peer_that_leaves_fails_what_waits_for_it(void **state)
{
    (void)state;
    start_job(3);
    rh_request *requests[2];
    ok(rh_send(rank[0], 1, TAG, zeros(LARGE), LARGE, &requests[0]));
    ok(rh_recv(rank[2], 1, TAG, RH_EXACT_TAG, NULL, 0, &requests[1]));
    exchange(0, 1);
    ok(leave(1, PATIENCE, NULL));
    assert_says(ends_with(RH_PEER_LEFT, rank[0], requests[0]).message, "test.1");
    assert_says(ends_with(RH_PEER_LEFT, rank[2], requests[1]).message, "test.1");
    exchange(0, 2);
}

static void ignore(rh_context *rh, const rh_message *message, void *user)
{
    (void)rh;
    (void)message;
    (void)user;
}

/* LeakSanitizer is the judge of what is freed. */
static void finalize_frees_all_that_the_application_still_holds(void **state)
{
    (void)state;
    start_job(2);
    uint8_t *data = zeros(LARGE);
    rh_layout list = rh_iovec((struct iovec[]){{data, 1}, {data + 2, 1}}, 2);
    rh_request *sent[3];
    rh_request *request;
    rh_fragment *fragment;
    rh_queue *queue;
    rh_claim *claim;
    void *inside;
    ok(rh_handler_set(rank[1], 2, ignore, NULL));
    for (uint64_t tag = 0; tag < 3; tag++)
        ok(rh_send(rank[0], 1, tag, data, LARGE, &sent[tag]));
    exchange(0, 1);
    ok(rh_probe(rank[1], 0, 1, RH_EXACT_TAG, PATIENCE, &claim, NULL));
    ok(rh_fragment_take(rank[1], &fragment, &inside));
    ok(rh_queue_create(rank[1], &queue));
    ok(rh_send_with(rank[1], 1, TAG, &list, &(rh_op){.queue = queue}, NULL));
    ok(rh_recv_with(rank[1], RH_ANY_PEER, 9, RH_EXACT_TAG, &list, NULL, &request));
    offer(rank[1], data, LARGE, RH_READ);
    assert_true(rh_descriptor(rank[1]) >= 0);
    ok(leave(1, PATIENCE, NULL));
    for (size_t i = 0; i < 3; i++)
        ends_with(RH_PEER_LEFT, rank[0], sent[i]);
}

enum { KINDS = 6 };

/* One operation of each kind, in memory that the caller frees. */
static uint8_t *start_everything(rh_key key, rh_request *requests[KINDS])
{
    uint8_t *memory = calloc(2, LARGE);
    rh_layout data = rh_buffer(memory, COPIED);
    ok(rh_put(rank[0], 1, key, 0, memory, LARGE, &requests[0]));
    ok(rh_get(rank[0], 1, key, 0, memory + LARGE, LARGE, &requests[1]));
    ok(rh_send(rank[0], 1, TAG, memory, LARGE, &requests[2]));
    ok(rh_send_with(rank[0], 1, TAG, &data, &(rh_op){.flags = RH_MATCHED}, &requests[3]));
    ok(rh_recv(rank[0], 1, TAG, RH_EXACT_TAG, memory, LARGE, &requests[4]));
    ok(rh_atomic(rank[0], 1, key, 0, &(rh_update){RH_ADD, 8, 1, 0, memory}, NULL, &requests[5]));
    ok(rh_put(rank[0], 1, key, 0, memory, LARGE, NULL));
    stays_pending(rank[0], requests[0]);
    return memory;
}

static void check_all_failed(rh_request *requests[KINDS], rh_status status, int timeout_ms)
{
    rh_result results[KINDS];
    rh_error why;
    gives(status, rh_wait_all(rank[0], requests, KINDS, timeout_ms, results, NULL));
    for (size_t i = 0; i < KINDS; i++) {
        gives(status, results[i].status);
        assert_says(results[i].message, "test.1");
    }
    gives(status, rh_flush(rank[0], 1, 0, NULL));
    gives(status, rh_send(rank[0], 1, TAG, NULL, 0, NULL));
    gives(status, rh_peer_status(rank[0], 1, &why));
    assert_says(why.message, "test.1");
    assert_int_equal(await_event(rank[0], RH_EVENT_PEER_GONE).peer, 1);
    assert_int_equal(counters_of(rank[0], 1).bytes_kept, 0);
}

static void aborting_a_frozen_peer_gives_every_buffer_back_at_once(void **state)
{
    (void)state;
    rh_request *requests[KINDS];
    rh_key key = start_job_with_child(LARGE);
    stop_child();
    uint8_t *memory = start_everything(key, requests);
    ok(rh_peer_abort(rank[0], 1));
    free(memory);
    check_all_failed(requests, RH_PEER_ABORTED, 0);
    ok(rh_peer_abort(rank[0], 1));
}

static void killed_peer_fails_every_operation_by_name(void **state)
{
    (void)state;
    rh_request *requests[KINDS];
    rh_key key = start_job_with_child(LARGE);
    stop_child();
    uint8_t *memory = start_everything(key, requests);
    signal_child(SIGKILL);
    check_all_failed(requests, RH_PEER_LOST, PATIENCE);
    free(memory);
}

static void aborted_peer_is_told_and_its_whole_messages_remain(void **state)
{
    (void)state;
    start_job(2);
    rh_request *sent;
    rh_request *received;
    rh_claim *claim;
    rh_layout buffer = rh_buffer(zeros(LARGE), LARGE);
    ok(rh_send(rank[1], 0, TAG, zeros(LARGE), LARGE, NULL));
    ok(rh_send(rank[1], 0, TAG, zeros(LARGE), LARGE, &sent));
    ok(rh_send(rank[1], 0, TAG, "x", 1, NULL));
    exchange(1, 0);
    ok(rh_probe(rank[0], 1, TAG, RH_EXACT_TAG, 0, &claim, NULL));
    ok(rh_peer_abort(rank[0], 1));
    assert_in_range(rh_wait(rank[1], sent, PATIENCE, NULL), RH_PEER_UNREACHABLE, RH_PEER_ABORTED);
    ok(rh_recv_claimed(rank[0], claim, &buffer, NULL, &received));
    ends_with(RH_PEER_ABORTED, rank[0], received);
    ok(rh_recv_with(rank[0], 1, TAG, RH_EXACT_TAG, &buffer, NULL, &received));
    assert_int_equal(completes(rank[0], received).length, 1);
}

static void finalize_reports_a_message_that_its_peer_left_behind(void **state)
{
    (void)state;
    start_job(2);
    ok(rh_send(rank[0], 1, TAG, zeros(LARGE), LARGE, NULL));
    exchange(0, 1);
    ok(leave(1, PATIENCE, NULL));
    gives(RH_PEER_LEFT, leave(0, PATIENCE, NULL));
}

static void finalize_reports_a_refusal_that_it_has_to_make_itself(void **state)
{
    (void)state;
    start_job(1);
    rh_key key = offer(rank[0], zeros(1), 1, RH_WRITE);
    ok(rh_put(rank[0], 0, key, 0, "x", 1, NULL));
    ok(rh_put(rank[0], 0, rh_region_key(NULL), 0, "x", 1, NULL));
    gives(RH_REFUSED, leave(0, PATIENCE, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(finalize_delivers_what_was_sent),
        job_test(finalize_says_what_it_could_not_deliver),
        job_test(finalize_reports_a_refusal_that_no_flush_has),
        job_test(peer_that_leaves_fails_what_waits_for_it),
        job_test(finalize_frees_all_that_the_application_still_holds),
        job_test(aborting_a_frozen_peer_gives_every_buffer_back_at_once),
        job_test(killed_peer_fails_every_operation_by_name),
        job_test(aborted_peer_is_told_and_its_whole_messages_remain),
        job_test(finalize_reports_a_message_that_its_peer_left_behind),
        job_test(finalize_reports_a_refusal_that_it_has_to_make_itself),
    };
    return run_on_every_link(tests);
}
