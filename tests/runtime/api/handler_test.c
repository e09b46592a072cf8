#include "job.h"

#include <pthread.h>
#include <string.h>

enum { SEEN_MAX = 4096 };

struct seen {
    size_t count;
    rh_message last; /* without its data */
    uint8_t *copy;
    uint32_t immediates[SEEN_MAX];
    pthread_t thread;
    rh_request *request;
};

static void note(rh_context *rh, const rh_message *message, void *user)
{
    (void)rh;
    struct seen *seen = user;
    seen->last = *message;
    seen->immediates[seen->count++] = message->immediate;
    seen->thread = pthread_self();
    if (seen->copy)
        memcpy(seen->copy, message->data, message->available);
}

static struct seen *watch(rh_handler_fn *handler, size_t room)
{
    struct seen *seen = zeros(sizeof *seen);
    seen->copy = room ? zeros(room) : NULL;
    ok(rh_handler_set(rank[1], TAG, handler, seen));
    return seen;
}

static void send_numbered(uint64_t tag, uint32_t number, const void *data, size_t length)
{
    rh_layout layout = rh_buffer(data, length);
    ok(rh_send_with(rank[0], 1, tag, &layout, &(rh_op){.immediate = number}, NULL));
}

static void handler_sees_an_eager_message_whole(void **state)
{
    (void)state;
    start_job(2);
    struct seen *seen = watch(note, EAGER);
    const size_t lengths[] = {0, COPIED, EAGER};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        uint8_t *data = pattern(lengths[i], (unsigned)i);
        send_numbered(TAG, 9, data, lengths[i]);
        poll_until(rank[1], seen->count > i);
        assert_true(seen->last.peer == 0 && seen->last.tag == TAG && seen->last.immediate == 9);
        assert_true(seen->last.length == lengths[i] && seen->last.available == lengths[i]);
        assert_null(seen->last.claim);
        assert_true(!memcmp(seen->copy, data, lengths[i]));
    }
}

static void choose_buffer(rh_context *rh, const rh_message *message, void *user)
{
    struct seen *seen = user;
    rh_layout buffer = rh_buffer(seen->copy, message->length);
    must(rh_recv_claimed(rh, message->claim, &buffer, NULL, &seen->request) == RH_OK);
    must(message->available >= 4 && !memcmp(message->data, "head", 4));
}

static void handler_chooses_the_buffer_for_a_large_message(void **state)
{
    (void)state;
    start_job(2);
    struct seen *seen = watch(choose_buffer, 4 + LARGE);
    rh_layout data = rh_buffer(pattern(LARGE, 1), LARGE);
    ok(rh_send_with(rank[0], 1, TAG, &data, &(rh_op){.header = "head", .header_length = 4}, NULL));
    poll_until(rank[1], seen->request);
    assert_int_equal(completes(rank[1], seen->request).length, 4 + LARGE);
    assert_true(!memcmp(seen->copy + 4, data.base, LARGE));
}

static void handler_runs_only_inside_a_call_that_waits(void **state)
{
    (void)state;
    start_job(2);
    struct seen *seen = watch(note, 0);
    send_numbered(TAG, 0, NULL, 0);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    ok(rh_send(rank[1], 0, TAG, NULL, 0, NULL));
    assert_int_equal(seen->count, 0);
    ok(rh_poll(rank[1], 0));
    assert_int_equal(seen->count, 1);
    assert_true(pthread_equal(seen->thread, pthread_self()));
}

static void handler_gets_the_unmatched_and_gives_back_the_unhandled(void **state)
{
    (void)state;
    start_job(2);
    send_numbered(TAG, 1, NULL, 0);
    exchange(0, 1);
    struct seen *seen = watch(note, 0);
    poll_until(rank[1], seen->count == 1);

    rh_request *received;
    ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, NULL, 0, &received));
    send_numbered(TAG, 2, NULL, 0);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    ok(rh_handler_set(rank[1], TAG, NULL, NULL));
    assert_int_equal(completes(rank[1], received).immediate, 2);
    assert_int_equal(seen->count, 1);
}

static void matched_send_completes_when_its_handler_runs(void **state)
{
    (void)state;
    start_job(2);
    struct seen *seen = watch(note, 0);
    rh_layout data = rh_buffer("x", 1);
    rh_request *sent;
    ok(rh_send_with(rank[0], 1, TAG, &data, &(rh_op){.flags = RH_MATCHED}, &sent));
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    stays_pending(rank[0], sent);
    poll_until(rank[1], seen->count == 1);
    completes(rank[0], sent);
}

static void bounce(rh_context *rh, const rh_message *message, void *user)
{
    rh_layout same = rh_buffer(message->data, message->length);
    *(uint32_t *)user = message->immediate;
    must(rh_send_with(rh, message->peer, TAG, &same, &(rh_op){.immediate = message->immediate + 1}, NULL) ==
         RH_OK);
    must(rh_poll(rh, 0) == RH_OK && !memcmp(message->data, "ball", 4));
    must(rh_finalize(rh, 0, NULL) == RH_INVALID);
}

static void handlers_start_operations(void **state)
{
    (void)state;
    start_job(2);
    uint32_t *hits = zeros(2 * sizeof *hits);
    ok(rh_handler_set(rank[0], TAG, bounce, &hits[0]));
    ok(rh_handler_set(rank[1], TAG, bounce, &hits[1]));
    send_numbered(TAG, 1, "ball", 4);
    for (uint32_t hit = 1; hit < 100; hit++)
        poll_until(rank[hit % 2], hits[hit % 2] >= hit);
    ok(rh_handler_set(rank[0], TAG, NULL, NULL));
    ok(rh_handler_set(rank[1], TAG, NULL, NULL));
}

static void handler_that_feeds_itself_does_not_outlast_a_deadline(void **state)
{
    (void)state;
    start_job(1);
    uint32_t *hits = zeros(sizeof *hits);
    rh_request *never;
    ok(rh_handler_set(rank[0], TAG, bounce, hits));
    ok(rh_recv(rank[0], 0, TAG + 1, RH_EXACT_TAG, NULL, 0, &never));
    ok(rh_send(rank[0], 0, TAG, "ball", 4, NULL));
    gives(RH_TIMEOUT, rh_wait(rank[0], never, 1, NULL));
    assert_true(*hits > 0);
    ok(rh_handler_set(rank[0], TAG, NULL, NULL));
}

/* With the smallest budget: unmatched messages take all of rank 0's credit, so what follows is announced. */
static void use_up_credit(void)
{
    static const uint8_t filler[COPIED];
    for (int i = 0; i < 600; i++)
        poll_until(rank[0], rh_send(rank[0], 1, TAG + 1, filler, sizeof filler, NULL) == RH_OK);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
}

static void handler_gets_whole_messages_in_order_from_a_sender_without_credit(void **state)
{
    (void)state;
    enum { COUNT = 100 };
    start_job(2, "data.receive_budget=1MiB");
    use_up_credit();
    struct seen *seen = watch(note, COPIED);
    uint8_t *data = pattern(COPIED, 1);
    for (uint32_t i = 1; i <= COUNT; i++)
        send_numbered(TAG, i, data, i % 2 ? 1 : COPIED);
    poll_until(rank[1], seen->count == COUNT);
    for (uint32_t i = 1; i <= COUNT; i++)
        assert_int_equal(seen->immediates[i - 1], i);
    assert_int_equal(seen->last.available, COPIED);
    assert_memory_equal(seen->copy, data, COPIED);
}

static void note_and_resign(rh_context *rh, const rh_message *message, void *user)
{
    note(rh, message, user);
    must(rh_handler_set(rh, TAG, NULL, NULL) == RH_OK);
}

static void removing_a_handler_keeps_the_order_of_messages_half_fetched(void **state)
{
    (void)state;
    enum { COUNT = 40 };
    start_job(2, "data.receive_budget=1MiB");
    use_up_credit();
    uint8_t *data = pattern(EAGER, 1);
    uint8_t *buffer = zeros(EAGER);
    struct seen *seen = watch(note_and_resign, 0);
    for (uint32_t i = 0; i < COUNT / 2; i++)
        send_numbered(TAG, i, data, EAGER);
    poll_until(rank[1], seen->count);
    for (uint32_t i = COUNT / 2; i < COUNT; i++)
        send_numbered(TAG, i, data, 1);
    for (uint32_t i = 1; i < COUNT; i++) {
        rh_request *received;
        ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, buffer, EAGER, &received));
        rh_result result = completes(rank[1], received);
        assert_int_equal(result.immediate, i);
        assert_true(!memcmp(buffer, data, result.length));
    }
    assert_int_equal(seen->count, 1);
}

static void send_can_be_cancelled_until_its_handler_runs(void **state)
{
    (void)state;
    start_job(2);
    const struct seen *seen = watch(note, 0);
    rh_request *sent;
    ok(rh_send(rank[0], 1, TAG, zeros(LARGE), LARGE, &sent));
    ok(rh_cancel(rank[0], sent));
    ends_with(RH_CANCELLED, rank[0], sent);
    exchange(0, 1);
    assert_int_equal(seen->count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(handler_sees_an_eager_message_whole),
        job_test(handler_chooses_the_buffer_for_a_large_message),
        job_test(handler_runs_only_inside_a_call_that_waits),
        job_test(handler_gets_the_unmatched_and_gives_back_the_unhandled),
        job_test(matched_send_completes_when_its_handler_runs),
        job_test(handlers_start_operations),
        job_test(handler_that_feeds_itself_does_not_outlast_a_deadline),
        job_test(handler_gets_whole_messages_in_order_from_a_sender_without_credit),
        job_test(removing_a_handler_keeps_the_order_of_messages_half_fetched),
        job_test(send_can_be_cancelled_until_its_handler_runs),
    };
    return run_on_every_link(tests);
}
