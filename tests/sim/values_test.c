/* What values and lookups leave behind is bounded. */
#include "job.h"
#include "oob/state.h"

static char large[OOB_VALUE_MAX];

static void cancelled_lookups_cost_the_owner_little_and_the_asker_not_without_end(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 2, "");
    struct member *asker = job->ranks[0];
    struct member *owner = job->ranks[1];
    oob_publish(owner->oob, "large", large, sizeof large, NULL);
    member_stop(owner, true);
    uint64_t ticket = 1;
    for (; !asker->found.count; ticket++) {
        assert_true(ticket < 200000);
        oob_lookup(asker->oob, ticket, 1, "large", 0);
        oob_lookup_cancel(asker->oob, ticket);
    }
    assert_int_equal(asker->found.status, RH_LIMIT);

    member_stop(owner, false);
    const struct flow *questions = &peer_find(asker->oob, 1)->flows[LANE_OWN];
    const struct flow *answers = &peer_find(owner->oob, 0)->flows[LANE_OWN];
    while (flow_is_busy(questions) && sim_step(job->sim, NEVER))
        assert_true(answers->queued - answers->acknowledged < 2 << 20);
    job_free(job);
}

static void answers_that_had_to_wait_all_come(void **state)
{
    (void)state;
    enum { COUNT = 100 };
    struct job *job = job_running(1, 2, 2, "");
    struct member *asker = job->ranks[0];
    oob_publish(job->ranks[1]->oob, "large", large, sizeof large, NULL);
    for (uint64_t ticket = 1; ticket <= COUNT; ticket++)
        oob_lookup(asker->oob, ticket, 1, "large", 0);
    SIM_AWAIT(job->sim, SECOND, asker->found.count == COUNT);
    assert_int_equal(asker->found.status, RH_OK);
    job_free(job);
}

static void a_withdrawal_is_forgotten_once_a_fence_has_carried_it(void **state)
{
    (void)state;
    enum { SIZE = 5 };
    struct job *job = job_running(1, 2, SIZE, "tree.radix=2");
    for (int rank = 0; rank < SIZE; rank++)
        oob_publish(job->ranks[rank]->oob, "step", "1", 1, NULL);
    job_fence(job, RH_OK);
    for (int rank = 0; rank < SIZE; rank++) {
        assert_int_equal(job->ranks[rank]->oob->values.by_name.count, SIZE);
        oob_withdraw(job->ranks[rank]->oob, "step", NULL);
    }
    job_fence(job, RH_OK);
    for (int rank = 0; rank < SIZE; rank++) {
        const struct values *values = &job->ranks[rank]->oob->values;
        assert_true(values->by_name.count == 0 && values->own_bytes == 0);
    }
    job_free(job);
}

static void a_message_beyond_the_limit_fails_its_sender(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 2, "");
    struct oob *root = job->ranks[0]->oob;
    control_send_packed(peer_find(root, 1), &(struct blob){.length = (size_t)CONTROL_MESSAGE_MAX + 1});
    assert_true(root->failure && root->failure->status == RH_LIMIT);
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cancelled_lookups_cost_the_owner_little_and_the_asker_not_without_end),
        cmocka_unit_test(answers_that_had_to_wait_all_come),
        cmocka_unit_test(a_withdrawal_is_forgotten_once_a_fence_has_carried_it),
        cmocka_unit_test(a_message_beyond_the_limit_fails_its_sender),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
