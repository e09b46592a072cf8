#include "job.h"

static void start_in_any_order(uint64_t seed)
{
    struct job *job = job_new(seed, 4, 23, "tree.radix=3");
    int step = 1 + (int)sim_random(job->sim, 22);
    for (int i = 1; i <= job->size; i++) {
        job_start_rank(job, (i * step + (int)seed) % job->size);
        sim_run(job->sim, (nanos)sim_random(job->sim, 100 * MILLISECOND));
    }
    job_start(job);
    job_fence(job, RH_OK);
    sim_run(job->sim, SECOND);
    SIM_CHECK(job->sim, job_is_calm(job));
    enum { LISTENERS = 2, INTERFACE_WATCH = 1, PARENT = 1, CHILDREN = 3 };
    for (int rank = 0; rank < job->size; rank++)
        SIM_CHECK(job->sim, sim_open_sockets(job->ranks[rank]->process) <=
                                LISTENERS + INTERFACE_WATCH + PARENT + CHILDREN);
    job_free(job);
}

static void ranks_join_in_any_order_and_keep_only_the_trees_connections(void **state)
{
    (void)state;
    sim_for_seeds(20, start_in_any_order);
}

static void the_roots_name_may_resolve_late(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 2, "root=node0:7000");
    job_start_rank(job, 1);
    job_start_rank(job, 0);
    sim_run(job->sim, 6 * SECOND);
    SIM_CHECK(job->sim, answer_says(&job->ranks[1]->warned, "node0:7000  the name does not resolve"));
    sim_set_name(job->hosts[0], "10.0.0.1");
    job_start(job);
    job_free(job);
}

static void absentees_are_named_while_waiting_and_at_the_deadline(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 8, "tree.radix=2 timeouts.start=12s");
    for (int rank = 0; rank < 8; rank++)
        if (rank != 2 && rank != 5)
            job_start_rank(job, rank);
    sim_run(job->sim, 6 * SECOND);
    for (int rank = 0; rank < 8; rank++)
        SIM_CHECK(job->sim, !job->ranks[rank] || answer_says(&job->ranks[rank]->warned, "ranks 2 and 5"));
    sim_run(job->sim, 7 * SECOND);
    for (int rank = 0; rank < 8; rank++) {
        struct member *member = job->ranks[rank];
        SIM_CHECK(job->sim,
                  !member || (member->joined.status == RH_PEER_UNREACHABLE && member->gone.count == 7 &&
                              answer_says(&member->joined, "waiting for ranks 2 and 5")));
    }
    job_free(job);
}

static void a_twin_is_refused_with_both_hosts_named(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 6, "tree.radix=2");
    for (int rank = 0; rank < 5; rank++)
        job_start_rank(job, rank);
    sim_run(job->sim, SECOND);
    struct member *twin = job_claim(job, 4, job->hosts[2], "");
    SIM_AWAIT(job->sim, SECOND + sim_crash_delay(), twin->joined.count);
    SIM_CHECK(job->sim, twin->joined.status == RH_BAD_CONFIG);
    SIM_CHECK(job->sim, answer_says(&twin->joined, "train.4: the first on node1, and a second on node2"));
    SIM_CHECK(job->sim,
              answer_says(&job->ranks[0]->warned, "train.4: the first on node1, and a second on node2"));
    member_free(twin);
    job_start(job);
    job_free(job);
}

static void ranks_that_disagree_on_the_size_are_told_so(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 2, "timeouts.start=2s");
    job_start_rank(job, 0);
    job->ranks[1] = job_claim(job, 1, job->hosts[1], "size=3");
    JOB_AWAIT(job, 3 * SECOND, joined, 1);
    for (int rank = 0; rank < 2; rank++)
        SIM_CHECK(job->sim,
                  answer_says(&job->ranks[rank]->joined,
                              "train.1 on node1 says that the job has size 3, but train.0 on node0 says 2"));
    job_free(job);
}

static void restart_before_the_start(uint64_t seed)
{
    struct job *job = job_new(seed, 3, 9, "tree.radix=2");
    for (int rank = 0; rank < 8; rank++)
        job_start_rank(job, rank);
    sim_run(job->sim, (nanos)sim_random(job->sim, seed % 2 ? SECOND : 2 * MILLISECOND));
    int victim = 1 + (int)sim_random(job->sim, 7);
    member_kill(job->ranks[victim]);
    sim_run(job->sim, 20 * MILLISECOND);
    job_start_rank(job, victim);
    sim_run(job->sim, sim_crash_delay() / 100); /* for its call to tell the root what no kernel has */
    job_start(job);
    job_fence(job, RH_OK);
    member_want(job->ranks[8], victim);
    SIM_AWAIT(job->sim, SECOND, member_rails(job->ranks[victim], 8, NULL));
    job_free(job);
}

static void a_rank_that_restarts_before_the_job_has_started_takes_its_place(void **state)
{
    (void)state;
    sim_for_seeds(30, restart_before_the_start);
}

static void a_wrong_key_fails_at_once_and_counts_as_a_stray(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 2, "");
    job_start_rank(job, 0);
    struct member *stranger = job_claim(job, 1, job->hosts[1], "key=not-the-key-of-this-job control=tcp");
    SIM_AWAIT(job->sim, SECOND, stranger->joined.count);
    SIM_CHECK(job->sim,
              stranger->joined.status == RH_DENIED && answer_says(&stranger->joined, "another key"));
    SIM_CHECK(job->sim, oob_strays(job->ranks[0]->oob) == 1);
    member_free(stranger);
    job_start(job);
    job_free(job);
}

static void a_left_over_is_refused_by_name_and_the_new_run_goes_on(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 2, "");
    struct member *old = job->ranks[1];
    job->ranks[1] = NULL;
    member_stop(old, true);
    job_start_rank(job, 0);
    member_stop(old, false);
    SIM_AWAIT(job->sim, SECOND + sim_crash_delay(), member_verdict(old, 0) == RH_PEER_LOST);
    SIM_CHECK(job->sim, answer_says(&job->ranks[0]->warned, "train.1 on node1, which is left over"));
    job_start(job);
    job_fence(job, RH_OK);
    member_free(old);
    job_free(job);
}

static void each_host_finds_its_own_entry_among_the_peers(void **state)
{
    (void)state;
    struct job *job = job_new(1, 4, 3, "");
    const char *settings = "control=tcp peers=10.0.0.1:7000,node1:7001,node2.example.org:7002";
    for (int rank = 0; rank < 3; rank++) {
        job->ranks[rank] = member_open(job->sim, job->hosts[rank], 64, settings);
        assert_int_equal(oob_identity(job->ranks[rank]->oob)->rank, rank);
        oob_join(job->ranks[rank]->oob, NULL);
    }
    assert_string_equal(oob_identity(job->ranks[2]->oob)->uri, "job.2@tcp://10.0.0.3:7002");
    job_start(job);
    struct member *outsider = member_open(job->sim, job->hosts[3], 64, settings);
    SIM_CHECK(job->sim, answer_says(&outsider->opened, "no entry is this host (node3)"));
    member_free(outsider);
    job_free(job);
}

static void a_used_up_port_range_is_named(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 4, "network.ports=7000-7001");
    struct member *members[3];
    for (int i = 0; i < 3; i++)
        members[i] = job_claim(job, i + 1, job->hosts[1], "");
    SIM_CHECK(job->sim, members[1]->oob && answer_says(&members[2]->opened, "range 7000-7001 is used up"));
    for (int i = 0; i < 3; i++)
        member_free(members[i]);
    job_free(job);
}

static void what_is_asked_before_the_join_is_done_after_it(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 2, "");
    job_start_rank(job, 1);
    struct member *early = job->ranks[1];
    member_want(early, 0);
    oob_lookup(early->oob, 1, 0, "colour", 0);
    oob_fence(early->oob);
    sim_run(job->sim, 40 * SECOND);
    job_start(job);
    oob_publish(job->ranks[0]->oob, "colour", "red", 3, NULL);
    oob_fence(job->ranks[0]->oob);
    SIM_AWAIT(job->sim, SECOND,
              early->fenced.count && answer_says(&early->found, "red") && member_rails(early, 0, "e0"));
    SIM_CHECK(job->sim, !early->gone.count);
    job_free(job);
}

static void a_root_with_few_descriptors_takes_in_many_ranks(void **state)
{
    (void)state;
    struct job *job = job_new(1, 4, 150, "");
    job->descriptors = 40;
    job_start_rank(job, 0);
    for (int rank = 149; rank > 16; rank--)
        job_start_rank(job, rank);
    sim_run(job->sim, SECOND);
    job_start(job);
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_join_in_any_order_and_keep_only_the_trees_connections),
        cmocka_unit_test(the_roots_name_may_resolve_late),
        cmocka_unit_test(absentees_are_named_while_waiting_and_at_the_deadline),
        cmocka_unit_test(a_twin_is_refused_with_both_hosts_named),
        cmocka_unit_test(ranks_that_disagree_on_the_size_are_told_so),
        cmocka_unit_test(a_rank_that_restarts_before_the_job_has_started_takes_its_place),
        cmocka_unit_test(a_wrong_key_fails_at_once_and_counts_as_a_stray),
        cmocka_unit_test(a_left_over_is_refused_by_name_and_the_new_run_goes_on),
        cmocka_unit_test(each_host_finds_its_own_entry_among_the_peers),
        cmocka_unit_test(a_used_up_port_range_is_named),
        cmocka_unit_test(what_is_asked_before_the_join_is_done_after_it),
        cmocka_unit_test(a_root_with_few_descriptors_takes_in_many_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
