/* Situations between two data planes that chance seldom brings about. */
#include "traffic.h"

#include "dataplane/core/endpoint.h"
#include "dataplane/rma/flush.h"
#include "dataplane/rma/initiator.h"
#include "dataplane/tag/receive.h"
#include "dataplane/tag/send.h"

static struct task *send_to(struct traffic_run *run, int rank, uint64_t tag, size_t length)
{
    return traffic_start(
        run, (struct task){.kind = TASK_SEND, .rank = rank, .peer = 1 - rank, .tag = tag, .length = length});
}

static struct task *receive_at(struct traffic_run *run, int rank, uint64_t tag, size_t length)
{
    return traffic_start(run, (struct task){.kind = TASK_RECEIVE,
                                            .rank = rank,
                                            .peer = 1 - rank,
                                            .tag = tag,
                                            .mask = RH_EXACT_TAG,
                                            .length = length});
}

static rh_status status_at(struct traffic_run *run, int rank, int peer)
{
    return dataplane_peer_status(&run->ranks[rank].node->dp, peer, NULL);
}

static void finish(struct traffic_run *run)
{
    traffic_drain(run);
    traffic_await_rest(run);
    traffic_audit(run);
    traffic_free(run);
}

static void a_long_put_to_oneself_may_be_the_first_operation(void **state)
{
    (void)state;
    struct traffic_run *run = traffic_new(1, 2, 1, "");
    struct task *put = traffic_start(run, (struct task){.kind = TASK_PUT, .length = 100000});
    SIM_AWAIT(run->sim, 10 * MILLISECOND, put->done);
    finish(run);
}

static void a_flood_is_told_busy_and_then_arrives_whole(void **state)
{
    (void)state;
    struct traffic_run *run = traffic_new(1, 2, 1, "data.receive_budget=1MiB data.replay_budget=1MiB");
    while (send_to(run, 0, 1, 8000))
        sim_run(run->sim, 10 * MILLISECOND);
    assert_in_range(run->count, 50, 200);
    finish(run);
}

static void claims_that_hold_all_the_credit_do_not_starve_the_handler(void **state)
{
    (void)state;
    struct traffic_run *run = traffic_new(1, 2, 1, "data.eager_limit=60KiB");
    run->job->ranks[1]->settings.data.receive_budget = 0;
    traffic_set_handler(run, 1);
    struct task *claimed = send_to(run, 0, TAG_HANDLED, 100000);
    SIM_AWAIT(run->sim, SECOND, claimed->claim);
    struct task *next = send_to(run, 0, TAG_HANDLED, 10000);
    SIM_AWAIT(run->sim, SECOND, next->taker);
    finish(run);
}

static void reset_as_the_receiver_leaves(uint64_t seed)
{
    struct traffic_run *run = traffic_new(seed, 2, 1 + (int)seed % 2, "data.eager_limit=1KiB");
    struct task *send = send_to(run, 0, 1, 5000);
    struct task *receive = receive_at(run, 1, 1, 5000);
    SIM_AWAIT(run->sim, SECOND, receive->done);
    sim_lay_tripwire(run->sim, seed, SIM_RESET);
    node_leave(run->ranks[1].node);
    SIM_AWAIT(run->sim, SECOND, send->done && status_at(run, 0, 1) == RH_PEER_LEFT);
    traffic_free(run);
}

static void a_send_that_arrived_succeeds_though_a_reset_meets_the_goodbye(void **state)
{
    (void)state;
    sim_for_seeds(120, reset_as_the_receiver_leaves);
}

/* Rank 1 parts from rank 0, which hears nothing of it, and then waits for rank 2 to receive. */
static void a_missed_goodbye_is_repeated_on_the_next_rail(void **state)
{
    (void)state;
    struct traffic_run *run = traffic_new(1, 3, 1, "");
    traffic_start(run, (struct task){.kind = TASK_SEND, .rank = 1, .peer = 2, .flags = RH_MATCHED});
    send_to(run, 0, 1, 10);
    sim_run(run->sim, SECOND);
    sim_deafen(run->job->hosts[0], NULL, true);
    node_leave(run->ranks[1].node);
    sim_run(run->sim, SECOND);
    sim_reset(run->job->hosts[0], 100);
    sim_deafen(run->job->hosts[0], NULL, false);
    SIM_AWAIT(run->sim, 5 * SECOND, status_at(run, 0, 1) == RH_PEER_LEFT);
    assert_false(run->ranks[1].node->ended);
    traffic_free(run);
}

static void rails_that_connect_but_never_carry_a_frame_end_in_a_final_status(void **state)
{
    (void)state;
    struct traffic_run *run = traffic_new(1, 2, 1, "timeouts.peer=2s");
    run->ranks[1].node->resets_rails = true;
    traffic_part(run, 0, 1);
    struct task *put = traffic_start(run, (struct task){.kind = TASK_PUT, .peer = 1, .length = 8});
    SIM_AWAIT(run->sim, 4 * SECOND, put->done);
    assert_int_equal(put->status, RH_PEER_UNREACHABLE);
    traffic_free(run);
}

/* The simulator gives each rail a round trip of 20, 40, 80 or 160 us, of which the first two count as
 * equal. */
static void small_messages_move_to_the_quickest_rail(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 8; seed++) {
        struct traffic_run *run = traffic_new(seed, 2, 3, "");
        for (int i = 0; i < 4; i++) {
            receive_at(run, 1, 1, 8);
            send_to(run, 0, 1, 8);
            sim_run(run->sim, 300 * MILLISECOND);
        }
        const struct endpoint *endpoint = endpoint_find(&run->ranks[0].node->dp, 1);
        assert_int_equal(endpoint_working_rails(endpoint), 3);
        struct link *primary = endpoint->rails.primary->link;
        list_for_each (rail, &endpoint->rails.all, struct rail, node)
            assert_true(primary->kind->health(primary).round_trip <=
                        MAX(rail->link->kind->health(rail->link).round_trip, 40 * MICROSECOND));
        finish(run);
    }
}

static void a_put_that_a_leaving_peer_refuses_does_not_pass_for_done(void **state)
{
    (void)state;
    struct traffic_run *run = traffic_new(1, 2, 1, "");
    send_to(run, 0, 1, 8);
    sim_run(run->sim, SECOND);
    struct node *starter = run->ranks[0].node;
    struct target nowhere = {.peer = 1, .rkey = 12345, .end_offset = 1, .offsets = layout_range(0, 1)};
    struct layout byte = layout_buffer("x", 1);
    send_to(run, 1, 1, 8);
    node_leave(run->ranks[1].node);
    assert_int_equal(rma_put(node_enter(starter), &nowhere, &byte, completion_plain(NULL)), RH_OK);
    node_settle(starter);
    SIM_AWAIT(run->sim, SECOND, status_at(run, 0, 1) == RH_PEER_LEFT);
    assert_int_equal(flush_outcome(&starter->dp, 1, NULL), RH_REFUSED);
    traffic_free(run);
}

static void a_delivered_send_of_crumbs_waits_until_they_have_come(void **state)
{
    (void)state;
    enum { CRUMBS = 4096, CRUMB = 64 };
    static uint8_t memory[CRUMBS][2 * CRUMB];
    static uint8_t buffer[CRUMBS][CRUMB];
    struct traffic_run *run = traffic_new(1, 2, 1, "");
    struct node *sender = run->ranks[0].node;
    struct node *receiver = run->ranks[1].node;
    struct layout crumbs;
    struct layout room = layout_buffer(buffer, sizeof buffer);
    rh_request *sent = NULL;
    rh_request *received = NULL;
    layout_strided(&crumbs, (uintptr_t)memory, CRUMB, sizeof *memory, CRUMBS);
    receive_start(node_enter(receiver), &(struct pattern){0, 1, RH_EXACT_TAG, false}, &room,
                  completion_plain(&received));
    node_settle(receiver);
    send_start(node_enter(sender), 1, 1, &crumbs, NULL,
               (struct completion){&(rh_op){.flags = RH_DELIVERED}, &sent});
    node_settle(sender);
    SIM_AWAIT(run->sim, SECOND, request_find(&sender->dp, sent)->state == REQUEST_DONE);
    assert_int_equal(request_find(&receiver->dp, received)->state, REQUEST_DONE);
    traffic_free(run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_put_to_oneself_may_be_the_first_operation),
        cmocka_unit_test(small_messages_move_to_the_quickest_rail),
        cmocka_unit_test(a_flood_is_told_busy_and_then_arrives_whole),
        cmocka_unit_test(claims_that_hold_all_the_credit_do_not_starve_the_handler),
        cmocka_unit_test(a_send_that_arrived_succeeds_though_a_reset_meets_the_goodbye),
        cmocka_unit_test(a_missed_goodbye_is_repeated_on_the_next_rail),
        cmocka_unit_test(rails_that_connect_but_never_carry_a_frame_end_in_a_final_status),
        cmocka_unit_test(a_put_that_a_leaving_peer_refuses_does_not_pass_for_done),
        cmocka_unit_test(a_delivered_send_of_crumbs_waits_until_they_have_come),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
