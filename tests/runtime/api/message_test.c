#include "job.h"

#include <signal.h>
#include <string.h>

static const size_t lengths[] = {COPIED, EAGER, LARGE};

static void pass(int from, int to, size_t length, bool posted_first)
{
    uint8_t *data = pattern(length, (unsigned)length);
    uint8_t *buffer = zeros(length + 1);
    rh_layout layout = rh_buffer(data, length);
    rh_request *sent;
    rh_request *received;
    if (posted_first)
        ok(rh_recv(rank[to], from, TAG, RH_EXACT_TAG, buffer, length + 1, &received));
    ok(rh_send_with(rank[from], to, TAG, &layout, &(rh_op){.immediate = 0xfeedbeef}, &sent));
    if (!posted_first) {
        ok(rh_probe(rank[to], from, TAG, RH_EXACT_TAG, PATIENCE, NULL, NULL));
        ok(rh_recv(rank[to], from, TAG, RH_EXACT_TAG, buffer, length + 1, &received));
    }
    rh_result result = completes(rank[to], received);
    assert_int_equal(completes(rank[from], sent).length, length);
    assert_int_equal(result.peer, from);
    assert_int_equal(result.tag, TAG);
    assert_int_equal(result.immediate, 0xfeedbeef);
    assert_int_equal(result.length, length);
    assert_string_equal(result.message, "");
    assert_true(!memcmp(buffer, data, length) && !buffer[length]);
}

static void pass_around_every_limit(int from, int to)
{
    rh_limits limits;
    ok(rh_context_limits(rank[from], &limits));
    const size_t edges[] = {1, RH_HEADER_MAX, limits.copy_limit, limits.eager_limit, limits.fragment_size};
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        for (size_t length = edges[i] - 1; length <= edges[i] + 1; length++) {
            pass(from, to, length, true);
            pass(from, to, length, false);
        }
    }
}

static void messages_of_every_length_arrive_expected_or_not(void **state)
{
    (void)state;
    start_job(2);
    pass_around_every_limit(0, 1);
}

static void messages_to_oneself_are_like_any_other(void **state)
{
    (void)state;
    start_job(1);
    pass_around_every_limit(0, 0);
}

static void limits_are_settings(void **state)
{
    (void)state;
    start_job(2, "data.eager_limit=256", "data.fragment_size=4KiB", "pool.cache=0");
    rh_limits limits;
    ok(rh_context_limits(rank[0], &limits));
    assert_int_equal(limits.copy_limit, 256);
    assert_int_equal(limits.eager_limit, 256);
    assert_int_equal(limits.fragment_size, 4096);
    pass_around_every_limit(1, 0);
    pass(1, 0, EAGER, true);
}

static void small_message_is_copied_by_the_call(void **state)
{
    (void)state;
    start_job(2);
    char word[] = "first";
    rh_request *request;
    ok(rh_send(rank[0], 1, TAG, word, sizeof word, &request));
    ok(rh_test(rank[0], request, NULL));
    memset(word, 0, sizeof word);
    ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, word, sizeof word, &request));
    completes(rank[1], request);
    assert_string_equal(word, "first");
}

static void short_buffer_is_filled_and_told_the_true_length(void **state)
{
    (void)state;
    start_job(2);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        const size_t capacities[] = {0, 10, lengths[i] - 1};
        uint8_t *data = pattern(lengths[i], 1);
        for (size_t j = 0; j < 2 * COUNT_OF(capacities); j++) {
            size_t capacity = capacities[j / 2];
            uint8_t *buffer = zeros(capacity + 1);
            rh_request *sent;
            rh_request *received;
            ok(rh_send(rank[0], 1, TAG, data, lengths[i], &sent));
            if (j % 2)
                exchange(0, 1);
            ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, buffer, capacity, &received));
            rh_result result = ends_with(RH_TRUNCATED, rank[1], received);
            assert_int_equal(result.length, lengths[i]);
            assert_says(result.message, "test.0");
            assert_true(!memcmp(buffer, data, capacity) && !buffer[capacity]);
            completes(rank[0], sent);
        }
    }
}

static rh_result take(rh_peer peer, uint64_t tag, uint64_t mask)
{
    rh_request *received;
    ok(rh_recv(rank[0], peer, tag, mask, NULL, 0, &received));
    return completes(rank[0], received);
}

static void receive_picks_by_source_and_masked_tag(void **state)
{
    (void)state;
    start_job(3);
    for (int from = 1; from <= 2; from++) {
        ok(rh_send(rank[from], 0, 0xa1, NULL, 0, NULL));
        ok(rh_send(rank[from], 0, 0xb2, NULL, 0, NULL));
        ok(rh_send(rank[from], 0, UINT64_MAX, NULL, 0, NULL));
        exchange(from, 0);
    }
    assert_int_equal(take(2, 0xb0, 0xf0).tag, 0xb2);
    assert_int_equal(take(RH_ANY_PEER, UINT64_MAX, RH_EXACT_TAG).peer, 1);
    assert_int_equal(take(2, 0, RH_ANY_TAG).tag, 0xa1);
    assert_int_equal(take(RH_ANY_PEER, 0x02, 0x0f).peer, 1);
    assert_int_equal(take(RH_ANY_PEER, 0, RH_ANY_TAG).tag, 0xa1);
    assert_int_equal(take(RH_ANY_PEER, 0, RH_ANY_TAG).peer, 2);
}

static void small_message_does_not_overtake_a_large_one(void **state)
{
    (void)state;
    start_job(2);
    uint8_t *data = pattern(LARGE, 1);
    uint8_t *buffer = zeros(LARGE);
    const size_t order[] = {LARGE, 1, EAGER, LARGE - 1, 0, COPIED};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        ok(rh_send(rank[0], 1, TAG, data, order[i], NULL));
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        rh_request *received;
        ok(rh_recv(rank[1], RH_ANY_PEER, TAG, RH_EXACT_TAG, buffer, LARGE, &received));
        assert_int_equal(completes(rank[1], received).length, order[i]);
    }
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
}

static void header_arrives_in_front_of_the_data(void **state)
{
    (void)state;
    start_job(2);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        uint8_t *whole = pattern(RH_HEADER_MAX + lengths[i], 1);
        uint8_t *buffer = zeros(RH_HEADER_MAX + lengths[i]);
        uint8_t header[RH_HEADER_MAX];
        rh_op op = {.header = memcpy(header, whole, sizeof header), .header_length = sizeof header};
        rh_layout data = rh_buffer(whole + sizeof header, lengths[i]);
        rh_request *received;
        ok(rh_send_with(rank[0], 1, TAG, &data, &op, NULL));
        memset(header, 0, sizeof header);
        ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, buffer, sizeof header + lengths[i], &received));
        assert_int_equal(completes(rank[1], received).length, sizeof header + lengths[i]);
        assert_true(!memcmp(buffer, whole, sizeof header + lengths[i]));
    }
}

static void buffer_behind_a_header_is_not_copied(void **state)
{
    (void)state;
    start_job(2);
    exchange(0, 1);
    uint8_t *data = zeros(LARGE);
    uint8_t *buffer = zeros(1 + LARGE);
    rh_layout layout = rh_buffer(data, LARGE);
    rh_request *received;
    ok(rh_send_with(rank[0], 1, TAG, &layout, &(rh_op){.header = "h", .header_length = 1}, NULL));
    data[LARGE - 1] = 'z'; /* which no program may do, and the end has yet to leave */
    ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, buffer, 1 + LARGE, &received));
    completes(rank[1], received);
    assert_true(buffer[0] == 'h' && buffer[LARGE] == 'z');
}

/* Half find their receive posted and half wait for it, each in the order that is worst for a search. */
static void thousands_of_tags_match_in_any_order(void **state)
{
    (void)state;
    enum { TAGS = 10000 };
    start_job(2);
    uint32_t *got = zeros(2 * TAGS * sizeof *got);
    rh_request **received = zeros(2 * TAGS * sizeof *received);
    for (uint32_t i = 0; i < TAGS; i++)
        ok(rh_recv(rank[1], 0, UINT64_MAX - i, RH_EXACT_TAG, &got[i], sizeof *got, &received[i]));
    for (uint32_t i = 2 * TAGS; i-- > 0;)
        poll_until(rank[0], rh_send(rank[0], 1, UINT64_MAX - i, &i, sizeof i, NULL) == RH_OK);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    for (uint32_t i = TAGS; i < 2 * TAGS; i++)
        ok(rh_recv(rank[1], RH_ANY_PEER, UINT64_MAX - i, RH_EXACT_TAG, &got[i], sizeof *got, &received[i]));
    ok(rh_wait_all(rank[1], received, 2 * TAGS, PATIENCE, NULL, NULL));
    for (uint32_t i = 0; i < 2 * TAGS; i++)
        assert_int_equal(got[i], i);
}

static void matched_send_waits_for_its_receive(void **state)
{
    (void)state;
    start_job(2);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        uint8_t *buffer = zeros(lengths[i]);
        rh_layout data = rh_buffer(pattern(lengths[i], 1), lengths[i]);
        rh_request *sent;
        rh_request *received;
        rh_result result;
        ok(rh_send_with(rank[0], 1, TAG, &data, &(rh_op){.flags = RH_MATCHED}, &sent));
        exchange(0, 1);
        exchange(1, 0);
        gives(RH_TIMEOUT, rh_wait(rank[0], sent, 1, &result));
        assert_says(result.message, "waits for a matching receive");
        ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, buffer, lengths[i], &received));
        completes(rank[0], sent);
        completes(rank[1], received);
        assert_true(!memcmp(buffer, data.base, lengths[i]));
    }
}

static void delivered_send_waits_for_the_peer_but_not_for_a_receive(void **state)
{
    (void)state;
    start_job_with_child(0);
    stop_child();
    const size_t sizes[] = {0, COPIED, 20000};
    rh_request *sent[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        rh_layout data = rh_buffer(zeros(sizes[i]), sizes[i]);
        ok(rh_send_with(rank[0], 1, TAG, &data, &(rh_op){.flags = RH_DELIVERED}, &sent[i]));
        stays_pending(rank[0], sent[i]);
    }
    signal_child(SIGCONT);
    ok(rh_wait_all(rank[0], sent, COUNT_OF(sent), PATIENCE, NULL, NULL));
}

static void probe_describes_a_message_and_leaves_it(void **state)
{
    (void)state;
    start_job(2);
    rh_result result;
    gives(RH_TIMEOUT, rh_probe(rank[1], 0, TAG, RH_EXACT_TAG, 1, NULL, &result));
    bool have_met = !strcmp(link_name(), "rdma"); /* and so know each other's names */
    assert_says(result.message, have_met ? "no message with tag 0x7 has come from test.0"
                                         : "no message with tag 0x7 has come from rank 0");
    rh_layout data = rh_buffer(zeros(LARGE), LARGE);
    ok(rh_send_with(rank[0], 1, TAG, &data, &(rh_op){.immediate = 5}, NULL));
    for (int i = 0; i < 2; i++) {
        ok(rh_probe(rank[1], RH_ANY_PEER, 0, RH_ANY_TAG, PATIENCE, NULL, &result));
        assert_true(result.peer == 0 && result.tag == TAG && result.immediate == 5 && result.length == LARGE);
    }
}

static void claimed_message_is_for_its_claimant_alone(void **state)
{
    (void)state;
    start_job(2);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        uint8_t *data = pattern(lengths[i], 1);
        rh_layout buffer = rh_buffer(zeros(lengths[i]), lengths[i]);
        rh_claim *claim;
        rh_request *received;
        ok(rh_send(rank[0], 1, TAG, data, lengths[i], NULL));
        ok(rh_send(rank[0], 1, TAG, NULL, 0, NULL));
        ok(rh_probe(rank[1], 0, TAG, RH_EXACT_TAG, PATIENCE, &claim, NULL));
        ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, NULL, 0, &received));
        completes(rank[1], received);
        ok(rh_recv_claimed(rank[1], claim, &buffer, NULL, &received));
        assert_int_equal(completes(rank[1], received).length, lengths[i]);
        assert_true(!memcmp(buffer.base, data, lengths[i]));
        gives(RH_INVALID, rh_recv_claimed(rank[1], claim, &buffer, NULL, &received));
    }
}

static void discarding_a_claim_completes_the_send(void **state)
{
    (void)state;
    start_job(2);
    rh_claim *claim;
    rh_request *sent;
    ok(rh_send(rank[0], 1, TAG, zeros(LARGE), LARGE, &sent));
    ok(rh_probe(rank[1], 0, TAG, RH_EXACT_TAG, PATIENCE, &claim, NULL));
    ok(rh_recv_claimed(rank[1], claim, NULL, NULL, NULL));
    completes(rank[0], sent);
    assert_int_equal(counters_of(rank[1], 0).bytes_held, 0);
}

static void cancelled_receive_takes_no_message(void **state)
{
    (void)state;
    start_job(2);
    rh_request *cancelled;
    rh_request *received;
    ok(rh_recv(rank[1], RH_ANY_PEER, TAG, RH_EXACT_TAG, NULL, 0, &cancelled));
    ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, NULL, 0, &received));
    ok(rh_cancel(rank[1], cancelled));
    ok(rh_send(rank[0], 1, TAG, NULL, 0, NULL));
    exchange(0, 1);
    ok(rh_cancel(rank[1], received));
    ends_with(RH_CANCELLED, rank[1], cancelled);
    completes(rank[1], received);
}

static void cancelled_send_is_never_received(void **state)
{
    (void)state;
    start_job(2);
    rh_request *sent;
    ok(rh_send(rank[0], 1, TAG, zeros(LARGE), LARGE, &sent));
    ok(rh_cancel(rank[0], sent));
    ok(rh_cancel(rank[0], sent));
    ends_with(RH_CANCELLED, rank[0], sent);
    gives(RH_TIMEOUT, rh_probe(rank[1], 0, TAG, RH_EXACT_TAG, 0, NULL, NULL));
}

static void send_that_is_matched_cannot_be_cancelled(void **state)
{
    (void)state;
    start_job(2);
    rh_request *sent;
    rh_request *received;
    ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, zeros(LARGE), LARGE, &received));
    ok(rh_send(rank[0], 1, TAG, zeros(LARGE), LARGE, &sent));
    ok(rh_cancel(rank[0], sent));
    completes(rank[0], sent);
    completes(rank[1], received);
}

static void fragments_are_filled_in_place_and_come_back(void **state)
{
    (void)state;
    start_job(2, "pool.fragments=2");
    rh_limits limits;
    rh_fragment *held[3];
    void *data;
    ok(rh_context_limits(rank[0], &limits));
    ok(rh_fragment_take(rank[0], &held[0], &data));
    const size_t sizes[] = {0, COPIED, EAGER, limits.fragment_size};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint8_t *content = pattern(sizes[i], 1);
        uint8_t *buffer = zeros(sizes[i]);
        rh_request *received;
        poll_until(rank[0], rh_fragment_take(rank[0], &held[1], &data) == RH_OK);
        gives(RH_BUSY, rh_fragment_take(rank[0], &held[2], &data));
        memcpy(data, content, sizes[i]);
        ok(rh_fragment_send(rank[0], 1, TAG, held[1], sizes[i], NULL, NULL));
        gives(RH_INVALID, rh_fragment_give(rank[0], held[1]));
        ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, buffer, sizes[i], &received));
        assert_int_equal(completes(rank[1], received).length, sizes[i]);
        assert_true(!memcmp(buffer, content, sizes[i]));
    }
    ok(rh_fragment_give(rank[0], held[0]));
    ok(rh_fragment_take(rank[0], &held[0], &data));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(messages_of_every_length_arrive_expected_or_not),
        job_test(messages_to_oneself_are_like_any_other),
        job_test(limits_are_settings),
        job_test(small_message_is_copied_by_the_call),
        job_test(short_buffer_is_filled_and_told_the_true_length),
        job_test(receive_picks_by_source_and_masked_tag),
        job_test(small_message_does_not_overtake_a_large_one),
        job_test(header_arrives_in_front_of_the_data),
        job_test(buffer_behind_a_header_is_not_copied),
        job_test(thousands_of_tags_match_in_any_order),
        job_test(matched_send_waits_for_its_receive),
        job_test(delivered_send_waits_for_the_peer_but_not_for_a_receive),
        job_test(probe_describes_a_message_and_leaves_it),
        job_test(claimed_message_is_for_its_claimant_alone),
        job_test(discarding_a_claim_completes_the_send),
        job_test(cancelled_receive_takes_no_message),
        job_test(cancelled_send_is_never_received),
        job_test(send_that_is_matched_cannot_be_cancelled),
        job_test(fragments_are_filled_in_place_and_come_back),
    };
    return run_on_every_link(tests);
}
