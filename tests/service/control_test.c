#include "fixture.h"

#include <stdlib.h>
#include <string.h>

enum { SIZE = 7 };

static rh_context *rank[SIZE];

static void a_message_crosses_the_tree_without_a_rail(void **state)
{
    (void)state;
    start_job(rank, SIZE);
    completes(rank[3], start_send(rank[3], 6, TAG, "across"));
    completes(rank[6], start_send(rank[6], 6, TAG, "to myself"));
    rh_result result = gets_control(rank[6], RH_ANY_PEER, TAG, "across");
    assert_true(result.peer == 3 && result.tag == TAG && result.length == 7);
    gets_control(rank[6], 6, TAG, "to myself");

    rh_peer_info *peer;
    size_t count;
    ok(rh_peer_list(rank[3], 6, &peer, &count));
    assert_false(peer->connected);
    free(peer);
    gives(RH_TIMEOUT, rh_probe(rank[6], RH_ANY_PEER, 0, RH_ANY_TAG, 0, NULL, NULL));
}

static void layouts_masks_and_truncation_work_as_on_rails(void **state)
{
    (void)state;
    start_job(rank, 2);
    char spread[9] = "........";
    rh_request *received;
    rh_layout every_other = rh_strided(spread, 1, 2, 4);
    ok(rh_control_recv(rank[1], 0, 0x10, 0xf0, &every_other, NULL, &received));
    char words[] = "abcde";
    rh_layout pieces = rh_iovec((struct iovec[]){{words + 3, 2}, {words, 3}}, 2);
    ok(rh_control_send(rank[0], 1, 0x25, &pieces, NULL, NULL));
    ok(rh_control_send(rank[0], 1, 0x15, &pieces, NULL, NULL));
    memset(words, 0, sizeof words);

    rh_result result = ends_with(RH_TRUNCATED, rank[1], received);
    assert_true(result.tag == 0x15 && result.length == 5);
    assert_string_equal(spread, "d.e.a.b.");
    assert_says(result.message, "has 5 bytes, and the buffer only 4");
}

static void the_largest_message_arrives_and_a_larger_one_is_refused(void **state)
{
    (void)state;
    start_job(rank, 4);
    unsigned char *sent = malloc(RH_CONTROL_MAX + 1);
    unsigned char *got = malloc(RH_CONTROL_MAX);
    for (size_t i = 0; i < RH_CONTROL_MAX; i++)
        sent[i] = (unsigned char)(i ^ i >> 11);
    rh_layout data = rh_buffer(sent, RH_CONTROL_MAX + 1);
    gives(RH_LIMIT, rh_control_send(rank[3], 2, TAG, &data, NULL, NULL));
    data = rh_buffer(sent, RH_CONTROL_MAX);
    ok(rh_control_send(rank[3], 2, TAG, &data, NULL, NULL));
    completes(rank[2], start_recv(rank[2], 3, TAG, got, RH_CONTROL_MAX));
    assert_true(!memcmp(sent, got, RH_CONTROL_MAX));
    free(sent);
    free(got);
}

static void a_sender_that_runs_ahead_is_told_busy_and_can_still_reach_others(void **state)
{
    (void)state;
    start_job(rank, 3);
    char *buffer = calloc(1, RH_CONTROL_MAX);
    rh_layout data = rh_buffer(buffer, RH_CONTROL_MAX);
    int sent = 0;
    rh_status status;
    while ((status = rh_control_send(rank[0], 1, TAG, &data, NULL, NULL)) == RH_OK)
        assert_true(++sent <= 6);
    gives(RH_BUSY, status);
    completes(rank[0], start_send(rank[0], 2, TAG, "not held up"));
    while (sent--)
        completes(rank[1], start_recv(rank[1], 0, TAG, buffer, RH_CONTROL_MAX));
    completes(rank[0], start_send(rank[0], 1, TAG, "room again"));
    free(buffer);
}

static void a_broadcast_reaches_every_other_rank_in_order_with_the_rest(void **state)
{
    (void)state;
    start_job(rank, SIZE);
    rh_request *requests[] = {start_send(rank[4], 5, TAG, "before"), NULL, NULL};
    requests[1] = start_send(rank[4], RH_ALL_PEERS, TAG, "all");
    requests[2] = start_send(rank[4], 5, TAG, "after");
    ok(rh_wait_all(rank[4], requests, 3, PATIENCE, NULL, NULL));
    gets_control(rank[5], 4, TAG, "before");
    for (int other = 0; other < SIZE; other++)
        if (other != 4)
            gets_control(rank[other], 4, TAG, "all");
    gets_control(rank[5], 4, TAG, "after");
    gives(RH_TIMEOUT, rh_test(rank[4], start_recv(rank[4], RH_ANY_PEER, TAG, NULL, 0), NULL));
}

static void echo(rh_context *rh, const rh_message *message, void *user)
{
    ++*(int *)user;
    rh_layout data = rh_buffer(message->data, message->length);
    ok(rh_control_send(rh, message->peer, TAG + 1, &data, NULL, NULL));
}

static void a_handler_takes_earlier_and_later_messages_until_it_is_removed(void **state)
{
    (void)state;
    start_job(rank, 2);
    int calls = 0;
    completes(rank[0], start_send(rank[0], 1, TAG, "one"));
    ok(rh_control_handler_set(rank[1], TAG, echo, &calls));
    completes(rank[0], start_send(rank[0], 1, TAG, "two"));
    assert_int_equal(calls, 0);
    ok(rh_poll(rank[1], PATIENCE));
    gets_control(rank[0], 1, TAG + 1, "one");
    gets_control(rank[0], 1, TAG + 1, "two");

    completes(rank[0], start_send(rank[0], 1, TAG, "three"));
    ok(rh_control_handler_set(rank[1], TAG, NULL, NULL));
    gets_control(rank[1], 0, TAG, "three");
    assert_int_equal(calls, 2);
}

static void a_receive_says_what_it_waits_for_and_can_be_cancelled(void **state)
{
    (void)state;
    start_job(rank, 2);
    rh_request *received = start_recv(rank[0], 1, TAG, NULL, 0);
    rh_result result;
    gives(RH_TIMEOUT, rh_wait(rank[0], received, A_WHILE, &result));
    assert_says(result.message, "no control message with tag 0x7 has come from train.1 on ");
    ok(rh_cancel(rank[0], received));
    ends_with(RH_CANCELLED, rank[0], received);
    completes(rank[1], start_send(rank[1], 0, TAG, "for the next"));
    gets_control(rank[0], 1, TAG, "for the next");
}

static void what_a_rank_sent_outlives_it_and_then_it_is_an_error(void **state)
{
    (void)state;
    start_job(rank, 3);
    pass_message(rank[2], 1, rank[1]);
    rh_request *in_vain = start_recv(rank[1], 2, TAG + 1, NULL, 0);
    start_send(rank[2], 1, TAG, "last words");
    leave(rank[2]);
    assert_says(ends_with(RH_PEER_LEFT, rank[1], in_vain).message, "train.2 on ");
    gets_control(rank[1], 2, TAG, "last words");
    ends_with(RH_PEER_LEFT, rank[1], start_recv(rank[1], 2, TAG, NULL, 0));

    rh_layout nothing = rh_buffer(NULL, 0);
    gives(RH_PEER_LEFT, rh_control_send(rank[1], 2, TAG, &nothing, NULL, NULL));
    gives(RH_INVALID, rh_control_send(rank[1], 3, TAG, &nothing, NULL, NULL));
    gives(RH_INVALID, rh_control_send(rank[1], 0, TAG, &nothing, &(rh_op){.immediate = 1}, NULL));
    completes(rank[1], start_send(rank[1], RH_ALL_PEERS, TAG, "to those who stay"));
}

/* Rank 1 takes no more, so that the last of these stays with rank 0. */
static void send_more_than_is_taken(rh_peer target)
{
    char *buffer = calloc(1, RH_CONTROL_MAX);
    rh_layout data = rh_buffer(buffer, RH_CONTROL_MAX);
    for (int sent = 0; sent < 4; sent++) {
        ok(rh_flush(rank[0], RH_ALL_PEERS, PATIENCE, NULL));
        ok(rh_control_send(rank[0], sent < 3 ? 1 : target, TAG, &data, NULL, NULL));
    }
    free(buffer);
}

static void a_flush_waits_for_a_send_that_has_no_way_to_report(void **state)
{
    (void)state;
    start_job(rank, 3);
    send_more_than_is_taken(RH_ALL_PEERS);
    rh_error why;
    gives(RH_TIMEOUT, rh_flush(rank[0], RH_ALL_PEERS, A_WHILE, &why));
    assert_says(why.message, "has not been taken by every rank");
    ok(rh_flush(rank[0], 2, PATIENCE, NULL));
    for (int taken = 0; taken < 3; taken++)
        ends_with(RH_TRUNCATED, rank[1], start_recv(rank[1], 0, TAG, NULL, 0));
    ok(rh_flush(rank[0], RH_ALL_PEERS, PATIENCE, NULL));
}

static void flushes_and_the_finalize_give_the_failure_of_such_a_send(void **state)
{
    (void)state;
    start_job(rank, 3);
    send_more_than_is_taken(1);
    ok(rh_peer_abort(rank[1], 0));
    rh_error why;
    gives(RH_PEER_ABORTED, rh_flush(rank[0], 1, PATIENCE, &why));
    assert_says(why.message, "train.1 on ");
    assert_says(why.message, "a control message with tag 0x7");
    gives(RH_PEER_ABORTED, rh_flush(rank[0], RH_ALL_PEERS, PATIENCE, NULL));
    ok(rh_flush(rank[0], 2, PATIENCE, NULL));
    ok(rh_peer_remove(rank[0], 1));
    ok(rh_flush(rank[0], RH_ALL_PEERS, PATIENCE, NULL));
    gives(RH_PEER_ABORTED, finalize(rank[0], NULL));
}

static void note_status(rh_context *rh, const rh_result *result)
{
    (void)rh;
    *(rh_status *)result->user = result->status;
}

static void operations_wait_for_the_join_and_end_with_the_context(void **state)
{
    (void)state;
    rh_context *root = listening("job=train", "size=2", "rank=0");
    rh_context *early = listening("job=train", "size=2", "rank=1");
    rh_request *sent = start_send(early, 0, TAG, "early");
    rh_status status = RH_OK;
    rh_layout nothing = rh_buffer(NULL, 0);
    rh_op op = {.callback = note_status, .user = &status};
    ok(rh_control_recv(early, RH_ANY_PEER, TAG, RH_EXACT_TAG, &nothing, &op, NULL));
    gives(RH_TIMEOUT, rh_wait(early, sent, A_WHILE, NULL));
    ok(rh_join(early, rh_uri(root), NULL));
    gets_control(joined(root), 1, TAG, "early");
    completes(early, sent);
    leave(early);
    gives(RH_CANCELLED, status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        service_test(a_message_crosses_the_tree_without_a_rail),
        service_test(layouts_masks_and_truncation_work_as_on_rails),
        service_test(the_largest_message_arrives_and_a_larger_one_is_refused),
        service_test(a_sender_that_runs_ahead_is_told_busy_and_can_still_reach_others),
        service_test(a_broadcast_reaches_every_other_rank_in_order_with_the_rest),
        service_test(a_handler_takes_earlier_and_later_messages_until_it_is_removed),
        service_test(a_receive_says_what_it_waits_for_and_can_be_cancelled),
        service_test(a_flush_waits_for_a_send_that_has_no_way_to_report),
        service_test(flushes_and_the_finalize_give_the_failure_of_such_a_send),
        service_test(what_a_rank_sent_outlives_it_and_then_it_is_an_error),
        service_test(operations_wait_for_the_join_and_end_with_the_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
