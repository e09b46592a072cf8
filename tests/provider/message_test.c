#include "fixture.h"

#include <stdlib.h>

static void untagged_messages_pass_by_every_call_and_never_match_tagged_ones(void **state)
{
    (void)state;
    open_nodes(2);
    char got[6][8] = {0};
    struct iovec halves[] = {{"ab", 2}, {"cd", 3}};
    struct iovec room[] = {{got[1], 1}, {got[1] + 1, 7}};
    struct fid_ep *from = node[0].ep;
    ok(fi_trecv(node[1].ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, av));
    ok(fi_send(from, "abcd", 5, NULL, 1, NULL));
    ok(fi_sendv(from, halves, NULL, 2, 1, NULL));
    ok(fi_inject(from, "abcd", 5, 1));
    ok(fi_sendmsg(from, &(struct fi_msg){halves, NULL, 2, 1, NULL, 3}, FI_REMOTE_CQ_DATA));
    ok(fi_senddata(from, "abcd", 5, NULL, 4, 1, NULL));
    ok(fi_injectdata(from, "abcd", 5, 5, 1));
    for (size_t i = 0; i < count_of(got); i++) {
        ok(i == 1 ? fi_recvv(node[1].ep, room, NULL, 2, 0, got[i])
                  : fi_recv(node[1].ep, got[i], 8, NULL, 0, got[i]));
        struct fi_cq_err_entry entry = completes(node[1].rx, got[i]).entry;
        assert_int_equal(entry.flags, FI_MSG | FI_RECV | (i < 3 ? 0 : FI_REMOTE_CQ_DATA));
        assert_true(entry.len == 5 && entry.data == (i < 3 ? 0 : i));
        assert_string_equal(got[i], "abcd");
    }
    for (int i = 0; i < 4; i++)
        assert_int_equal(completes(node[0].tx, NULL).entry.flags, FI_MSG | FI_SEND);
    stays_empty(node[0].tx);
}

static void receive_picks_by_source_and_tag_and_names_its_sender(void **state)
{
    (void)state;
    open_nodes(3);
    const uint64_t wide = UINT64_C(1) << 61;
    char *data = pattern(LARGE, 1);
    char *buffer = pattern(LARGE, 0);
    ok(fi_tinject(node[1].ep, "", 0, 0, wide | 1));
    ok(fi_tinjectdata(node[0].ep, "", 0, 0, 0, 1));
    exchange(1, 0);
    ok(fi_tsenddata(node[2].ep, data, LARGE, NULL, UINT32_MAX, 0, wide | 2, data));

    ok(fi_trecv(node[0].ep, buffer, LARGE, NULL, 2, wide, 3, buffer));
    struct completion got = completes(node[0].rx, buffer);
    assert_true(got.source == 2 && got.entry.tag == (wide | 2) && got.entry.data == UINT32_MAX);
    assert_memory_equal(buffer, data, LARGE);
    assert_int_equal(completes(node[2].tx, data).entry.flags, FI_TAGGED | FI_SEND);
    ok(fi_trecv(node[0].ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, NULL));
    got = completes(node[0].rx, NULL);
    assert_true(got.source == 0 && got.entry.flags == (FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA));
    ok(fi_trecv(node[0].ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, wide, NULL));
    assert_int_equal(completes(node[0].rx, NULL).source, 1);
}

static void source_counts_only_with_directed_receives(void **state)
{
    (void)state;
    open_domain(FI_MSG);
    open_node(0, 0);
    ok(fi_inject(node[0].ep, "", 0, insert(0)));
    ok(fi_recv(node[0].ep, NULL, 0, NULL, 99, NULL));
    assert_int_equal(completes(node[0].rx, NULL).source, FI_ADDR_NOTAVAIL);
}

static void short_buffer_is_an_error_entry_in_its_turn(void **state)
{
    (void)state;
    open_nodes(2);
    char buffer[4];
    char text[200];
    ok(fi_tinject(node[0].ep, "0123456789", 10, 1, TAG));
    ok(fi_tinject(node[0].ep, "", 0, 1, TAG));
    ok(fi_trecv(node[1].ep, buffer, sizeof buffer, NULL, 0, TAG, 0, buffer));
    ok(fi_trecv(node[1].ep, NULL, 0, NULL, 0, TAG, 0, NULL));
    struct fi_cq_err_entry error = {.err_data = text, .err_data_size = sizeof text};
    gives(-FI_EAVAIL, fi_cq_sread(node[1].rx, &(struct fi_cq_tagged_entry){0}, 1, NULL, PATIENCE));
    gives(1, fi_cq_readerr(node[1].rx, &error, 0));
    assert_true(error.err == FI_ETRUNC && error.len == 4 && error.olen == 6 && error.tag == TAG);
    assert_true(error.err_data_size == strlen(text) + 1 && strstr(text, "10 bytes"));
    assert_memory_equal(buffer, "0123", 4);
    gives(-FI_EAGAIN, fi_cq_readerr(node[1].rx, &error, 0));
    completes(node[1].rx, NULL);
}

static void peek_leaves_claim_reserves_and_discard_drops(void **state)
{
    (void)state;
    open_nodes(2);
    char buffer[8];
    struct fi_context context;
    const struct fi_msg_tagged look = {
        &(struct iovec){buffer, sizeof buffer}, NULL, 1, 0, TAG, 0, &context, 0};
    ok(fi_trecvmsg(node[1].ep, &look, FI_PEEK));
    fails_with(FI_ENOMSG, node[1].rx, &context);
    for (size_t length = 1; length <= 4; length++)
        ok(fi_tinjectdata(node[0].ep, "abcd", length, 10 * length, 1, TAG));
    exchange(0, 1);

    const struct {
        uint64_t flags;
        size_t length;
    } steps[] = {{FI_PEEK, 1},  {FI_PEEK | FI_CLAIM, 1}, {FI_PEEK | FI_DISCARD, 2}, {0, 3},
                 {FI_CLAIM, 1}, {FI_PEEK | FI_CLAIM, 4}, {FI_CLAIM | FI_DISCARD, 4}};
    for (size_t i = 0; i < count_of(steps); i++) {
        *buffer = 0;
        ok(fi_trecvmsg(node[1].ep, &look, steps[i].flags));
        struct completion got = completes(node[1].rx, &context);
        assert_true(got.entry.len == steps[i].length && got.entry.data == 10 * got.entry.len &&
                    got.source == 0);
        assert_int_equal(*buffer, steps[i].flags & (FI_PEEK | FI_DISCARD) ? 0 : 'a');
    }
    gives(-FI_EINVAL, fi_trecvmsg(node[1].ep, &look, FI_CLAIM));
    ok(fi_trecvmsg(node[1].ep, &look, FI_PEEK));
    fails_with(FI_ENOMSG, node[1].rx, &context);
}

static void cancel_ends_the_operation_with_that_context(void **state)
{
    (void)state;
    open_nodes(2);
    char contexts[2];
    char *data = pattern(LARGE, 1);
    ok(fi_recv(node[1].ep, NULL, 0, NULL, 0, &contexts[0]));
    ok(fi_recv(node[1].ep, NULL, 0, NULL, 0, &contexts[1]));
    ok(fi_tsend(node[0].ep, data, LARGE, NULL, 1, TAG, data));
    ok(fi_cancel(&node[1].ep->fid, &contexts[1]));
    ok(fi_cancel(&node[0].ep->fid, data));
    fails_with(FI_ECANCELED, node[1].rx, &contexts[1]);
    fails_with(FI_ECANCELED, node[0].tx, data);
    ok(fi_inject(node[0].ep, "", 0, 1));
    completes(node[1].rx, &contexts[0]);
    ok(fi_cancel(&node[1].ep->fid, &contexts[0]));
    stays_empty(node[1].rx);
}

static void each_level_of_completion_waits_for_what_it_promises(void **state)
{
    (void)state;
    open_nodes(2);
    ok(fi_sendmsg(node[0].ep, &(struct fi_msg){.addr = 1, .context = av}, FI_MATCH_COMPLETE));
    ok(fi_sendmsg(node[0].ep, &(struct fi_msg){.addr = 1}, FI_DELIVERY_COMPLETE));
    completes(node[0].tx, NULL);
    stays_empty(node[0].tx);
    ok(fi_recv(node[1].ep, NULL, 0, NULL, 0, NULL));
    completes(node[0].tx, av);

    close_node(1);
    ok(fi_av_remove(av, &(fi_addr_t){1}, 1, 0));
    ok(fi_sendmsg(node[0].ep, &(struct fi_msg){.addr = insert(1)}, FI_TRANSMIT_COMPLETE));
    fails_with(FI_EHOSTUNREACH, node[0].tx, NULL);
}

static void selective_queue_has_what_was_asked_for_and_errors(void **state)
{
    (void)state;
    open_domain(0);
    open_node(0, FI_SELECTIVE_COMPLETION);
    struct fid_ep *ep = node[0].ep;
    ok(fi_send(ep, "", 0, NULL, insert(0), NULL));
    ok(fi_sendmsg(ep, &(struct fi_msg){.context = ep}, FI_COMPLETION));
    ok(fi_control(&ep->fid, FI_SETOPSFLAG, &(uint64_t){FI_TRANSMIT | FI_COMPLETION}));
    ok(fi_send(ep, "", 1, NULL, 0, av));
    for (int i = 0; i < 3; i++)
        ok(fi_recv(ep, NULL, 0, NULL, 0, i == 2 ? av : NULL));
    completes(node[0].tx, ep);
    completes(node[0].tx, av);
    fails_with(FI_ETRUNC, node[0].rx, av);
}

static void injected_data_is_copied_whatever_the_settings(void **state)
{
    (void)state;
    setenv("RAILHEAD_DATA_EAGER_LIMIT", "256", 1);
    open_nodes(2);
    unsetenv("RAILHEAD_DATA_EAGER_LIMIT");
    size_t most = info->tx_attr->inject_size;
    char *data = pattern(most + 1, 1);
    char *buffer = pattern(most, 0);
    gives(-FI_EMSGSIZE, fi_inject(node[0].ep, data, most + 1, 1));
    ok(fi_inject(node[0].ep, data, most, 1));
    memset(data, 0, most);
    ok(fi_recv(node[1].ep, buffer, most, NULL, 0, NULL));
    completes(node[1].rx, NULL);
    assert_memory_equal(buffer, pattern(most, 1), most);
    stays_empty(node[0].tx);
}

static void flood_is_told_to_try_again_and_then_arrives_in_order(void **state)
{
    (void)state;
    setenv("RAILHEAD_DATA_RECEIVE_BUDGET", "1MiB", 1);
    open_nodes(2);
    unsetenv("RAILHEAD_DATA_RECEIVE_BUDGET");
    int sent = 0;
    ssize_t error;
    while (!(error = fi_inject(node[0].ep, &sent, sizeof sent, 1)))
        sent++;
    gives(-FI_EAGAIN, error);
    for (int expected = 0, got; expected < sent; expected++) {
        ok(fi_recv(node[1].ep, &got, sizeof got, NULL, 0, NULL));
        completes(node[1].rx, NULL);
        assert_int_equal(got, expected);
    }
}

static void wrong_transfers_start_nothing(void **state)
{
    (void)state;
    open_nodes(1);
    struct fid_ep *ep = node[0].ep;
    gives(-FI_EINVAL, fi_send(ep, "", 0, NULL, 1, NULL));
    gives(-FI_EINVAL, fi_recv(ep, NULL, 0, NULL, 1, NULL));
    gives(-FI_EINVAL, fi_send(ep, NULL, 1, NULL, 0, NULL));
    gives(-FI_EINVAL, fi_sendv(ep, NULL, NULL, 1, 0, NULL));
    gives(-FI_EINVAL, fi_trecvmsg(ep, &(struct fi_msg_tagged){0}, FI_PEEK | FI_CLAIM));
    gives(-FI_EBADFLAGS, fi_sendmsg(ep, &(struct fi_msg){0}, FI_COMMIT_COMPLETE));
    gives(-FI_EINVAL, fi_recvmsg(ep, &(struct fi_msg){0}, FI_MULTI_RECV));
    gives(-FI_EBADFLAGS, fi_recvmsg(ep, &(struct fi_msg){0}, FI_PEEK));
    gives(-FI_EBADFLAGS, fi_trecvmsg(ep, &(struct fi_msg_tagged){0}, FI_DISCARD));
    stays_empty(node[0].tx);
    stays_empty(node[0].rx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        provider_test(untagged_messages_pass_by_every_call_and_never_match_tagged_ones),
        provider_test(receive_picks_by_source_and_tag_and_names_its_sender),
        provider_test(source_counts_only_with_directed_receives),
        provider_test(short_buffer_is_an_error_entry_in_its_turn),
        provider_test(peek_leaves_claim_reserves_and_discard_drops),
        provider_test(cancel_ends_the_operation_with_that_context),
        provider_test(each_level_of_completion_waits_for_what_it_promises),
        provider_test(selective_queue_has_what_was_asked_for_and_errors),
        provider_test(injected_data_is_copied_whatever_the_settings),
        provider_test(flood_is_told_to_try_again_and_then_arrives_in_order),
        provider_test(wrong_transfers_start_nothing),
    };
    return run_tests_on_provider(tests);
}
