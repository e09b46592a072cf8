/* What values and lookups leave behind is bounded. */
#include "job.h"
#include "oob/status/state.h"

#include <stdio.h>

static char large[OOB_VALUE_MAX];

static void cancelled_lookups_cost_the_owner_little_and_the_asker_not_without_end(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 2, "");
    struct member *asker = job->ranks[0];
    struct member *owner = job->ranks[1];
    oob_publish(owner->oob, "large", large, sizeof large, NULL);
    member_stop(owner, true);
    uint64_t request_id = 1;
    for (; !asker->found.count; request_id++) {
        assert_true(request_id < 200000);
        oob_lookup(asker->oob, request_id, 1, "large", 0);
        oob_lookup_cancel(asker->oob, request_id);
    }
    assert_int_equal(asker->found.status, RH_LIMIT);

    member_stop(owner, false);
    const struct flow *questions = &peer_find(asker->oob, 1)->routing->flows[LANE_OWN];
    const struct flow *answers = &peer_find(owner->oob, 0)->routing->flows[LANE_OWN];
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
    for (uint64_t request_id = 1; request_id <= COUNT; request_id++)
        oob_lookup(asker->oob, request_id, 1, "large", 0);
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
        assert_int_equal(job->ranks[rank]->oob->kvs->values.by_name.count, SIZE);
        oob_withdraw(job->ranks[rank]->oob, "step", NULL);
    }
    job_fence(job, RH_OK);
    for (int rank = 0; rank < SIZE; rank++) {
        const struct values *values = &job->ranks[rank]->oob->kvs->values;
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

/* A lookup of rank 1's value that has no time to wait. */
static bool finds_at_once(struct member *asker, const char *name)
{
    static uint64_t request_id;
    int before = asker->found.count;
    oob_lookup(asker->oob, ++request_id, 1, name, 0);
    oob_lookup_time_out(asker->oob, request_id, 1, name);
    return asker->found.count > before;
}

static void a_lookup_that_is_asked_again_finds_what_holds_by_then(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 2, "");
    struct member *asker = job->ranks[0];
    struct oob *owner = job->ranks[1]->oob;
    oob_publish(owner, "load", "low", 3, NULL);
    assert_false(finds_at_once(asker, "load"));
    sim_run(job->sim, SECOND);
    oob_publish(owner, "load", "high", 4, NULL);
    sim_run(job->sim, SECOND);
    assert_true(finds_at_once(asker, "load") && answer_says(&asker->found, "high"));

    assert_false(finds_at_once(asker, "load")); /* an answer serves once */
    sim_run(job->sim, SECOND);
    oob_withdraw(owner, "load", NULL);
    sim_run(job->sim, SECOND);
    assert_false(finds_at_once(asker, "load"));
    oob_publish(owner, "load", "back", 4, NULL);
    sim_run(job->sim, SECOND);
    assert_true(finds_at_once(asker, "load") && answer_says(&asker->found, "back"));
    sim_run(job->sim, SECOND);
    assert_int_equal(owner->kvs->values.watcher_count, 0);
    job_free(job);
}

static void going_round_many_names_finds_them_all_in_bounded_memory(void **state)
{
    (void)state;
    enum { COUNT = 3 * LOOKUP_CACHE_MAX };
    struct job *job = job_running(1, 2, 2, "");
    struct member *asker = job->ranks[0];
    bool found[COUNT] = {0};
    char name[16];
    for (int i = 0; i < COUNT; i++) {
        snprintf(name, sizeof name, "%d", i);
        oob_publish(job->ranks[1]->oob, name, "", 0, NULL);
        snprintf(name, sizeof name, "absent%d", i);
        assert_false(finds_at_once(asker, name));
    }
    for (int round = 0; asker->found.count < COUNT; round++) {
        assert_in_range(round, 0, 10);
        sim_run(job->sim, SECOND);
        assert_in_range(peer_find(job->ranks[1]->oob, 0)->kvs->watchers.count, 0, LOOKUP_CACHE_MAX);
        for (int i = 0; i < COUNT; i++) {
            snprintf(name, sizeof name, "%d", i);
            found[i] = found[i] || finds_at_once(asker, name);
        }
        assert_in_range(asker->oob->kvs->values.lookups.count, 0, LOOKUP_CACHE_MAX);
    }
    assert_int_equal(asker->found.status, RH_OK);
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cancelled_lookups_cost_the_owner_little_and_the_asker_not_without_end),
        cmocka_unit_test(answers_that_had_to_wait_all_come),
        cmocka_unit_test(a_withdrawal_is_forgotten_once_a_fence_has_carried_it),
        cmocka_unit_test(a_message_beyond_the_limit_fails_its_sender),
        cmocka_unit_test(a_lookup_that_is_asked_again_finds_what_holds_by_then),
        cmocka_unit_test(going_round_many_names_finds_them_all_in_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
