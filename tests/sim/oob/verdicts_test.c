#include "job.h"

#include <stdio.h>
#include <string.h>

static void await_verdict(struct job *job, nanos limit, int about, rh_status status)
{
    nanos deadline = sim_now(job->sim) + limit;
    for (int rank = 0; rank < job->size; rank++)
        if (rank != about && job->ranks[rank]->oob)
            SIM_AWAIT(job->sim, deadline - sim_now(job->sim),
                      member_verdict(job->ranks[rank], about) == status);
}

static void kill_one(uint64_t seed)
{
    struct job *job = job_running(seed, 4, 15, "tree.radix=2");
    int victim = (int)(seed % 15);
    char name[32];
    snprintf(name, sizeof name, "train.%d on node%d is lost", victim, victim % 4);
    member_kill(job->ranks[victim]);
    await_verdict(job, SECOND + sim_crash_delay(), victim, RH_PEER_LOST);
    job_fence(job, RH_PEER_LOST);
    SIM_CHECK(job->sim, answer_says(&job->ranks[(victim + 1) % 15]->fenced, name));
    job_fence(job, RH_OK);
    for (int rank = 0; rank < job->size; rank++)
        SIM_CHECK(job->sim, job->ranks[rank]->gone.count == (rank != victim));
    job_free(job);
}

static void any_killed_rank_is_announced_within_a_second_and_the_rest_go_on(void **state)
{
    (void)state;
    sim_for_seeds(30, kill_one);
}

static void cut_one_off(uint64_t seed)
{
    struct job *job = job_running(seed, 7, 7, "tree.radix=2 timeouts.peer=5s");
    int victim = (int)(seed % 7);
    sim_drop(job->hosts[victim], NULL, true);
    sim_run(job->sim, 4 * SECOND);
    SIM_CHECK(job->sim, job_is_calm(job));
    await_verdict(job, 2 * SECOND, victim, RH_PEER_LOST);
    SIM_AWAIT(job->sim, SECOND, job->ranks[victim]->gone.count == 6);
    member_kill(job->ranks[victim]);
    job_fence(job, RH_PEER_LOST);
    job_fence(job, RH_OK);
    job_free(job);
}

static void any_rank_that_is_cut_off_is_lost_after_the_peer_timeout(void **state)
{
    (void)state;
    sim_for_seeds(14, cut_one_off);
}

static void cut_one_pair(uint64_t seed)
{
    struct job *job = job_running(seed, 4, seed % 2 ? 4 : 12, "tree.radix=3 timeouts.peer=3s");
    int one = (int)sim_random(job->sim, 4);
    int other = (one + 1 + (int)sim_random(job->sim, 3)) % 4;
    sim_cut(job->hosts[one], job->hosts[other], true);
    member_want(job->ranks[one], other);
    SIM_AWAIT(job->sim, 4 * SECOND, member_verdict(job->ranks[one], other) == RH_PEER_UNREACHABLE);
    sim_run(job->sim, 20 * SECOND);
    job_fence(job, RH_OK);
    for (int rank = 0; rank < job->size; rank++)
        SIM_CHECK(job->sim, job->ranks[rank]->gone.count == (rank == one || rank == other));
    job_free(job);
}

static void one_cut_pair_expels_nobody_even_if_the_tree_ran_through_it(void **state)
{
    (void)state;
    sim_for_seeds(40, cut_one_pair);
}

/* Being stopped stands for a late keepalive and a crowded host together. */
static void a_rank_that_notices_a_cut_late_has_time_for_a_detour(void **state)
{
    (void)state;
    struct job *job = job_running(1, 4, 4, "timeouts.peer=3s");
    sim_cut(job->hosts[0], job->hosts[3], true);
    member_stop(job->ranks[3], true);
    sim_run(job->sim, 4 * SECOND);
    member_stop(job->ranks[3], false);
    job_fence(job, RH_OK);
    SIM_CHECK(job->sim, job_is_calm(job));
    job_free(job);
}

static void stop_one(uint64_t seed)
{
    struct job *job = job_running(seed, 4, 7, "tree.radix=2 timeouts.peer=3s");
    int victim = (int)(seed % 7);
    struct member *caller = job->ranks[(victim + 3) % 7];
    member_stop(job->ranks[victim], true);
    member_want(caller, victim);
    sim_run(job->sim, 10 * SECOND);
    sim_reset(job->ranks[victim]->host, 100);
    sim_run(job->sim, 60 * SECOND);
    rh_error why = {RH_OK, ""};
    oob_explain_peer(caller->oob, victim, &why);
    SIM_CHECK(job->sim, strstr(why.message, "the process does not answer"));
    member_stop(job->ranks[victim], false);
    job_fence(job, RH_OK);
    SIM_AWAIT(job->sim, SECOND, member_rails(caller, victim, NULL));
    SIM_CHECK(job->sim, job_is_calm(job));
    job_free(job);
}

static void a_stopped_rank_is_never_unreachable_or_lost(void **state)
{
    (void)state;
    sim_for_seeds(14, stop_one);
}

/* Only on TCP does the stopped rank keep its connection, and with it its place in the fence. */
static void a_stopped_relay_does_not_cut_off_its_subtree(void **state)
{
    (void)state;
    struct job *job = job_running(1, 4, 15, "tree.radix=2 control=tcp");
    oob_fence(job->ranks[1]->oob);
    sim_run(job->sim, SECOND);
    member_stop(job->ranks[1], true);
    oob_publish(job->ranks[7]->oob, "colour", "blue", 4, NULL);
    oob_lookup(job->ranks[14]->oob, 1, 7, "colour", 0);
    SIM_AWAIT(job->sim, 2 * SECOND, answer_says(&job->ranks[14]->found, "blue"));
    member_kill(job->ranks[9]);
    for (int rank = 0; rank < job->size; rank++)
        if (rank != 1 && rank != 9)
            oob_fence(job->ranks[rank]->oob);
    SIM_AWAIT(job->sim, 8 * SECOND, job->ranks[7]->fenced.status == RH_PEER_LOST);
    member_stop(job->ranks[1], false);
    JOB_AWAIT(job, SECOND, fenced, 1);
    job_fence(job, RH_OK);
    job_free(job);
}

static void a_lost_rank_is_told_when_it_comes_back(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, 3, "timeouts.peer=5s");
    member_stop(job->ranks[2], true);
    sim_drop(job->hosts[2], NULL, true);
    await_verdict(job, 6 * SECOND, 2, RH_PEER_LOST);
    sim_drop(job->hosts[2], NULL, false);
    member_stop(job->ranks[2], false);
    oob_fence(job->ranks[2]->oob);
    SIM_AWAIT(job->sim, SECOND, answer_says(&job->ranks[2]->fenced, "has gone on without it"));
    job_free(job);
}

static void leave_at_random(uint64_t seed)
{
    static const nanos spreads[] = {MICROSECOND, MILLISECOND, 20 * MILLISECOND, 150 * MILLISECOND};
    struct job *job = job_running(seed, 3, 13, "tree.radix=3");
    int stayer = (int)sim_random(job->sim, 13);
    int step = 1 + (int)sim_random(job->sim, 12);
    for (int rank = 0; rank < job->size; rank++)
        member_want(job->ranks[stayer], rank);
    for (int i = 1; i < job->size; i++) {
        oob_leave(job->ranks[(stayer + i * step) % 13]->oob, NEVER);
        sim_run(job->sim, (nanos)sim_random(job->sim, (uint64_t)spreads[seed % 4]));
        if (seed % 3 == 0)
            sim_reset(job->hosts[i % 3], 20);
    }
    SIM_AWAIT(job->sim, 2 * SECOND, job->ranks[stayer]->gone.count == 12);
    sim_run(job->sim, 2 * SECOND);
    for (int rank = 0; rank < job->size; rank++) {
        SIM_CHECK(job->sim,
                  job->ranks[rank]->left.count == (rank != stayer) && !job->ranks[rank]->warned.count);
        for (int other = 0; other < job->size; other++)
            SIM_CHECK(job->sim, member_verdict(job->ranks[rank], other) <= RH_PEER_LEFT);
    }
    job_fence(job, RH_PEER_LEFT);
    job_fence(job, RH_OK);
    job_free(job);
}

static void a_rank_that_leaves_is_never_taken_for_lost(void **state)
{
    (void)state;
    sim_for_seeds(200, leave_at_random);
}

static void leaving_does_not_wait_for_a_stopped_parent(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 3, "");
    member_stop(job->ranks[0], true);
    oob_leave(job->ranks[1]->oob, NEVER);
    SIM_AWAIT(job->sim, 2 * SECOND + sim_crash_delay(), !job->ranks[1]->oob);
    sim_run(job->sim, 10 * SECOND);
    member_stop(job->ranks[0], false);
    await_verdict(job, SECOND, 1, RH_PEER_LEFT);
    job_free(job);
}

static void a_slow_fence_names_whom_it_waits_for(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 15, "tree.radix=2");
    for (int rank = 0; rank < job->size; rank++)
        if (rank != 1 && rank != 12)
            oob_fence(job->ranks[rank]->oob);
    sim_run(job->sim, 2 * SECOND);
    for (int rank = 0; rank < job->size; rank += 7) {
        rh_error why = {RH_OK, ""};
        oob_explain_fence(job->ranks[rank]->oob, &why);
        assert_string_equal(why.message, "waiting for ranks 1 and 12");
    }
    job_free(job);
}

static void values_from_before_a_fence_outlive_their_owner(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 7, "tree.radix=2");
    struct member *asker = job->ranks[3];
    oob_publish(job->ranks[6]->oob, "colour", "red", 3, NULL);
    oob_publish(job->ranks[6]->oob, "colour", "green", 5, NULL);
    job_fence(job, RH_OK);
    oob_lookup(asker->oob, 1, 6, "shape", 0);
    member_kill(job->ranks[6]);
    SIM_AWAIT(job->sim, SECOND + sim_crash_delay(), asker->found.status == RH_PEER_LOST);
    oob_lookup(asker->oob, 2, 6, "colour", 0);
    assert_string_equal(asker->found.text, "green");
    job_free(job);
}

static void an_idle_job_wakes_only_for_its_relays_heartbeats(void **state)
{
    (void)state;
    for (int size = 17; size <= 18; size++) {
        struct job *job = job_running(1, 2, size, "control=tcp");
        job_fence(job, RH_OK);
        sim_run(job->sim, 15 * SECOND);
        uint64_t before = sim_counters(job->sim).wakes;
        sim_run(job->sim, 10 * SECOND);
        assert_in_range(sim_counters(job->sim).wakes - before, 0, size == 17 ? 0 : 25);
        job_free(job);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_killed_rank_is_announced_within_a_second_and_the_rest_go_on),
        cmocka_unit_test(any_rank_that_is_cut_off_is_lost_after_the_peer_timeout),
        cmocka_unit_test(one_cut_pair_expels_nobody_even_if_the_tree_ran_through_it),
        cmocka_unit_test(a_rank_that_notices_a_cut_late_has_time_for_a_detour),
        cmocka_unit_test(a_stopped_rank_is_never_unreachable_or_lost),
        cmocka_unit_test(a_stopped_relay_does_not_cut_off_its_subtree),
        cmocka_unit_test(a_lost_rank_is_told_when_it_comes_back),
        cmocka_unit_test(a_rank_that_leaves_is_never_taken_for_lost),
        cmocka_unit_test(leaving_does_not_wait_for_a_stopped_parent),
        cmocka_unit_test(a_slow_fence_names_whom_it_waits_for),
        cmocka_unit_test(values_from_before_a_fence_outlive_their_owner),
        cmocka_unit_test(an_idle_job_wakes_only_for_its_relays_heartbeats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
