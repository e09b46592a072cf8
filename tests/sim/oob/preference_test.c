/* Which transport carries control messages, and what a discovery attempt finds out. */
#include "job.h"

#include <stdio.h>
#include <string.h>

static const char *const only[] = {"control=udp", "control=ud"};

static size_t conns(const struct job *job, int rank)
{
    return sim_conduits(job->ranks[rank]->process);
}

static void start_on_datagrams(uint64_t seed)
{
    static const char *const lists[] = {"control=udp", "control=ud", "control=udp,tcp", "control=ud,tcp",
                                        "control=ud,udp"};
    const char *list = lists[seed % COUNT_OF(lists)];
    struct job *job = job_new(seed, 4, 8, list);
    for (int rank = 7; rank >= 0; rank--) {
        job_start_rank(job, rank);
        sim_run(job->sim, (nanos)sim_random(job->sim, seed % 2 ? 600 * MILLISECOND : MILLISECOND));
    }
    job_start(job);
    job_fence(job, RH_OK);
    sim_run(job->sim, 15 * SECOND);
    struct sim_counters before = sim_counters(job->sim);
    job_fence(job, RH_OK);
    struct sim_counters after = sim_counters(job->sim);
    SIM_CHECK(job->sim, conns(job, 0) == 7 && after.writes == before.writes && job_is_calm(job));
    SIM_CHECK(job->sim, after.fabric_datagrams - before.fabric_datagrams ==
                            (strncmp(list, "control=udp", 11) ? after.datagrams - before.datagrams : 0));
    job_free(job);
}

static void the_first_choice_is_taken_in_whatever_order_ranks_start(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(100), start_on_datagrams);
}

static void a_start_on_udp_makes_no_tcp_connection(void **state)
{
    (void)state;
    struct job *job = job_running(1, 8, 300, "control=udp");
    job_fence(job, RH_OK);
    assert_int_equal(sim_counters(job->sim).connects, 0);
    job_free(job);
}

static void tcp_listed_first_is_taken(void **state)
{
    (void)state;
    struct job *job = job_running(1, 4, 8, "control=tcp,ud,udp");
    job_fence(job, RH_OK);
    assert_int_equal(sim_counters(job->sim).datagrams, 0);
    job_free(job);
}

static void a_peer_without_the_fabric_is_reached_by_tcp(void **state)
{
    (void)state;
    for (int without = 0; without < 3; without++) {
        struct job *job = job_new(1, 3, 3, "control=ud,tcp");
        sim_set_fabric(job->hosts[without], 0);
        nanos began = sim_now(job->sim);
        job_start(job);
        job_fence(job, RH_OK);
        assert_true(sim_now(job->sim) < began + 50 * MILLISECOND && job_is_calm(job));
        assert_int_equal(conns(job, 0), without ? 1 : 0);
        job_free(job);
    }
}

static void so_is_one_that_datagrams_do_not_reach_or_no_longer(void **state)
{
    (void)state;
    static const char *const lists[] = {"control=udp,tcp", "control=ud,udp,tcp"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct job *job = job_new(1, 3, 3, lists[i]);
        sim_drop_datagrams(job->hosts[1], true);
        job_start(job);
        job_fence(job, RH_OK);
        sim_drop_datagrams(job->hosts[2], true);
        job_fence(job, RH_OK);
        sim_run(job->sim, 60 * SECOND);
        assert_true(job_is_calm(job) && conns(job, 0) == 0);
        job_free(job);
    }
}

static void without_tcp_in_the_list_such_a_peer_is_lost_and_is_told_why(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(only); i++) {
        struct job *job = job_running(1, 3, 3, only[i]);
        sim_drop_datagrams(job->hosts[2], true);
        SIM_AWAIT(job->sim, 35 * SECOND,
                  member_verdict(job->ranks[1], 2) == RH_PEER_LOST && job->ranks[2]->gone.count);
        SIM_CHECK(job->sim, answer_says(&job->ranks[2]->gone, "control messages do not go this way"));
        SIM_CHECK(job->sim, answer_says(&job->ranks[2]->gone, i ? "ud lid 1 qpn 1" : "udp 10.0.0.1:7000"));
        job_free(job);
    }
}

static void a_killed_neighbour_is_found_out_within_a_second_if_there_was_a_rail(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(only); i++) {
        struct job *job = job_running(1, 3, 3, only[i]);
        member_want(job->ranks[0], 2);
        sim_run(job->sim, 100 * MILLISECOND);
        member_kill(job->ranks[2]);
        SIM_AWAIT(job->sim, SECOND, member_verdict(job->ranks[1], 2) == RH_PEER_LOST);
        job_free(job);
    }
}

static void ranks_with_no_transport_in_common_say_so(void **state)
{
    (void)state;
    static const char *const pairs[][3] = {
        {"control=udp", "control=tcp", "by tcp, but train.0 on node0 by udp"},
        {"control=tcp", "control=udp", "by udp, but train.0 on node0 by tcp"},
        {"control=tcp,udp", "control=ud", "by ud, but train.0 on node0 by tcp or udp"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct job *job = job_new(1, 2, 2, "");
        for (int rank = 0; rank < 2; rank++)
            job->ranks[rank] = job_claim(job, rank, job->hosts[rank], pairs[i][rank]);
        SIM_AWAIT(job->sim, 2 * SECOND, job->ranks[1]->joined.status == RH_BAD_CONFIG);
        SIM_CHECK(job->sim, answer_says(&job->ranks[1]->joined, pairs[i][2]));
        job_free(job);
    }
}

static void a_host_without_the_fabric_and_no_other_choice_does_not_open(void **state)
{
    (void)state;
    struct job *job = job_new(1, 1, 1, "control=ud");
    sim_set_fabric(job->hosts[0], 0);
    job->ranks[0] = job_claim(job, 0, job->hosts[0], "");
    assert_int_equal(job->ranks[0]->opened.status, RH_BAD_CONFIG);
    assert_true(answer_says(&job->ranks[0]->opened, "cannot use `control: ud`: this host has no"));
    job_free(job);
}

static void a_process_without_a_key_stays_off_the_fabric(void **state)
{
    (void)state;
    struct job *job = job_new(1, 1, 1, "");
    struct member *only_ud = member_open(job->sim, job->hosts[0], 1024, "control=ud keyless");
    assert_int_equal(only_ud->opened.status, RH_BAD_CONFIG);
    assert_true(answer_says(&only_ud->opened, "will not listen on the fabric without a key"));
    struct member *either = member_open(job->sim, job->hosts[0], 1024, "control=ud,tcp keyless");
    assert_null(strstr(oob_identity(either->oob)->uri, "ud://"));
    assert_true(answer_says(&either->warned, "not using ud for control: will not listen on the fabric"));
    member_free(only_ud);
    member_free(either);
    job_free(job);
}

static struct member *outsider(struct job *job, int host, const char *settings)
{
    struct member *member = member_open(job->sim, job->hosts[host], 1024, settings);
    oob_join(member->oob, NULL);
    return member;
}

static void a_process_of_another_job_is_reached_whatever_its_setting(void **state)
{
    (void)state;
    static const char *const settings[] = {"control=tcp", "control=udp", "control=ud"};
    for (size_t i = 0; i < 9; i++) {
        struct job *job = job_running(1, 2, 1, settings[i / 3]);
        struct member *other = outsider(job, 1, settings[i % 3]);
        oob_add_peer(other->oob, 1, "10.0.0.1:7000");
        SIM_AWAIT(job->sim, SECOND, other->done.count && other->done.status == RH_OK);
        sim_run(job->sim, SECOND);
        assert_int_equal(conns(job, 0), i == 4 || i == 8);
        member_free(other);
        job_free(job);
    }
}

static void a_queue_pairs_address_is_enough_and_a_new_one_takes_its_place(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 1, "control=ud");
    struct member *client = job->ranks[0];
    for (int start = 1; start <= 3; start++) {
        struct member *store = outsider(job, 1, "job=store control=ud");
        char uri[128];
        snprintf(uri, sizeof uri, "store.0@ud://lid=2/port=1/qpn=%d/qkey=0x52484431", start);
        assert_non_null(strstr(oob_identity(store->oob)->uri, uri + strlen("store.0@")));
        oob_add_peer(client->oob, 1, uri);
        SIM_AWAIT(job->sim, 10 * SECOND, client->done.count == start);
        sim_run(job->sim, 2 * SECOND);
        SIM_CHECK(job->sim, client->done.status == RH_OK && client->met.count == start && conns(job, 0) == 1);
        member_free(store);
    }
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_choice_is_taken_in_whatever_order_ranks_start),
        cmocka_unit_test(a_start_on_udp_makes_no_tcp_connection),
        cmocka_unit_test(tcp_listed_first_is_taken),
        cmocka_unit_test(a_peer_without_the_fabric_is_reached_by_tcp),
        cmocka_unit_test(so_is_one_that_datagrams_do_not_reach_or_no_longer),
        cmocka_unit_test(without_tcp_in_the_list_such_a_peer_is_lost_and_is_told_why),
        cmocka_unit_test(a_killed_neighbour_is_found_out_within_a_second_if_there_was_a_rail),
        cmocka_unit_test(ranks_with_no_transport_in_common_say_so),
        cmocka_unit_test(a_host_without_the_fabric_and_no_other_choice_does_not_open),
        cmocka_unit_test(a_process_without_a_key_stays_off_the_fabric),
        cmocka_unit_test(a_process_of_another_job_is_reached_whatever_its_setting),
        cmocka_unit_test(a_queue_pairs_address_is_enough_and_a_new_one_takes_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
