#include "job.h"

#include <stdio.h>

/* Adds a device to every host, as 10.WIRE.0.1, 10.WIRE.0.2 and so on. */
static void add_wire(struct job *job, const char *device, int wire)
{
    for (int i = 0; i < job->host_count; i++) {
        char subnet[32];
        snprintf(subnet, sizeof subnet, "10.%d.0.%d/16", wire, i + 1);
        sim_add_address(job->hosts[i], device, subnet, wire);
    }
}

static bool holds_rail(const struct member *member, const struct member_rail *like)
{
    list_for_each (rail, &member->rails, struct member_rail, node)
        if (rail->peer == like->member->settings.rank && rail->path.rail_id == like->path.rail_id)
            return rail->path.priority == like->path.priority;
    return false;
}

/* Whether two ranks have exactly so many rails, and the same ones. */
static bool share_rails(const struct job *job, int one, int other, int count)
{
    list_for_each (rail, &job->ranks[one]->rails, struct member_rail, node)
        if (rail->peer == other && !holds_rail(job->ranks[other], rail))
            return false;
    return member_rails(job->ranks[one], other, NULL) == count &&
           member_rails(job->ranks[other], one, NULL) == count;
}

static void expect_rails(struct job *job, int one, int other, int count)
{
    member_want(job->ranks[one], other);
    member_want(job->ranks[other], one);
    SIM_AWAIT(job->sim, 500 * MILLISECOND, share_rails(job, one, other, count));
    sim_run(job->sim, 5 * SECOND);
    SIM_CHECK(job->sim, share_rails(job, one, other, count));
}

static void all_dial_through_resets(uint64_t seed)
{
    int streams = 1 + (int)(seed % 2);
    struct job *job = job_new(seed, 3, 5, streams == 2 ? "network.streams=2" : "");
    add_wire(job, "e1", 1);
    job_start(job);
    for (int one = 0; one < job->size; one++)
        for (int other = 0; other < job->size; other++)
            member_want(job->ranks[one], other);
    for (uint64_t resets = seed % 8; resets > 0; resets--) {
        sim_run(job->sim,
                (nanos)sim_random(job->sim, sim_random(job->sim, 2) ? MILLISECOND : 30 * MILLISECOND));
        sim_reset(job->hosts[sim_random(job->sim, 3)], 50);
    }
    sim_run(job->sim, 2 * SECOND);
    for (int one = 0; one < job->size; one++)
        for (int other = 0; other < one; other++)
            SIM_CHECK(job->sim, share_rails(job, one, other, streams * (one % 3 == other % 3 ? 1 : 2)));
    SIM_CHECK(job->sim, job_is_calm(job));
    job_free(job);
}

static void ranks_that_all_dial_end_with_the_right_rails_whatever_is_reset(void **state)
{
    (void)state;
    sim_for_seeds(120, all_dial_through_resets);
}

static size_t connections_of(const struct member *member)
{
    return sim_open_sockets(member->process) + sim_conduits(member->process);
}

/* The one that would have won the tie may wake to find its own call too old, and take the other's instead. */
static void both_dial_while_one_is_stopped(uint64_t seed)
{
    struct job *job = job_running(seed, 2, 1, seed % 2 ? "control=udp" : "control=tcp");
    struct member *pair[] = {job->ranks[0],
                             member_open(job->sim, job->hosts[1], 1024,
                                         seed % 2 ? "job=other control=udp" : "job=other control=tcp")};
    oob_join(pair[1]->oob, NULL);
    oob_add_peer(pair[0]->oob, 1, oob_identity(pair[1]->oob)->uri);
    sim_run(job->sim, SECOND);
    size_t before = connections_of(pair[0]) + connections_of(pair[1]);
    for (int i = 0; i < 2; i++)
        oob_set_keys(pair[i]->oob, "a key that makes both dial again");
    sim_run(job->sim, (nanos)sim_random(job->sim, 500 * MICROSECOND));
    member_stop(pair[1], true);
    sim_run(job->sim, 600 * MILLISECOND);
    member_stop(pair[1], false);
    sim_run(job->sim, 20 * SECOND);
    SIM_CHECK(job->sim, pair[0]->met.count == 1 && pair[1]->met.count == 1);
    SIM_CHECK(job->sim, connections_of(pair[0]) + connections_of(pair[1]) == before);
    member_free(pair[1]);
    job_free(job);
}

static void two_that_dial_each_other_end_with_one_control_connection(void **state)
{
    (void)state;
    sim_for_seeds(200, both_dial_while_one_is_stopped);
}

static void aliases_of_one_wire_get_one_rail(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 2, "");
    for (int i = 0; i < 2; i++) {
        sim_add_address(job->hosts[i], "e0", i ? "10.5.0.2/24" : "10.5.0.1/24", 0);
        sim_add_address(job->hosts[i], "e0", i ? "fd00::2/64" : "fd00::1/64", 0);
    }
    job_start(job);
    expect_rails(job, 0, 1, 1);
    job_free(job);
}

static void two_cards_on_one_subnet(uint64_t seed)
{
    struct job *job = job_new(seed, 2, 2, "");
    sim_add_address(job->hosts[0], "e1", "10.0.0.11/16", (int)(seed % 2));
    sim_add_address(job->hosts[1], "e1", "10.0.0.12/16", (int)(seed % 2));
    job_start(job);
    expect_rails(job, 0, 1, 2);
    for (int rank = 0; rank < 2; rank++)
        SIM_CHECK(job->sim, member_rails(job->ranks[rank], !rank, "e1") == 1);
    job_free(job);
}

static void two_cards_on_one_subnet_get_a_rail_each_with_or_without_a_switch(void **state)
{
    (void)state;
    sim_for_seeds(20, two_cards_on_one_subnet);
}

static void a_dead_path_is_reported_once_and_used_when_it_comes_to_life(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 2, "");
    add_wire(job, "e1", 1);
    sim_drop(job->hosts[1], "e1", true);
    job_start(job);
    expect_rails(job, 0, 1, 1);
    sim_run(job->sim, 100 * SECOND);
    SIM_CHECK(job->sim,
              job->ranks[0]->dead_path.count == 1 && answer_says(&job->ranks[0]->dead_path, "10.1.0.2"));
    sim_drop(job->hosts[1], "e1", false);
    SIM_AWAIT(job->sim, 32 * SECOND, share_rails(job, 0, 1, 2));
    job_free(job);
}

static void a_path_that_returns_is_used_again_and_control_moves_meanwhile(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 2, "timeouts.peer=3s");
    add_wire(job, "e1", 1);
    job_start(job);
    expect_rails(job, 0, 1, 2);
    sim_drop(job->hosts[1], "e0", true);
    job_fence(job, RH_OK);
    sim_run(job->sim, 60 * SECOND);
    SIM_CHECK(job->sim, share_rails(job, 0, 1, 1));
    sim_drop(job->hosts[1], "e0", false);
    SIM_AWAIT(job->sim, 3 * SECOND, share_rails(job, 0, 1, 2));
    SIM_CHECK(job->sim, job_is_calm(job));
    job_free(job);
}

static void a_reset_rail_is_replaced_at_once(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 2, "");
    add_wire(job, "e1", 1);
    sim_drop(job->hosts[1], "e1", true);
    job_start(job);
    expect_rails(job, 0, 1, 1);
    for (int i = 0; i < 200; i++) {
        uint64_t old = list_first(&job->ranks[0]->rails, struct member_rail, node)->path.rail_id;
        sim_reset(job->hosts[i % 2], 100);
        SIM_AWAIT(job->sim, 30 * MILLISECOND,
                  share_rails(job, 0, 1, 1) &&
                      list_first(&job->ranks[0]->rails, struct member_rail, node)->path.rail_id != old);
    }
    SIM_CHECK(job->sim, job_is_calm(job));
    job_free(job);
}

static void both_ends_agree_on_a_priority_that_one_has_set(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 2, "");
    add_wire(job, "e1", 1);
    add_wire(job, "e2", 2);
    job->ranks[1] =
        job_claim(job, 1, job->hosts[1], "network.prefer=e1 network.standby=10.0.0.0/16 network.exclude=e2");
    job_start(job);
    expect_rails(job, 0, 1, 2);
    list_for_each (rail, &job->ranks[0]->rails, struct member_rail, node)
        assert_int_equal(rail->path.priority, rail->path.interface[1] == '1' ? PATH_PREFERRED : PATH_STANDBY);
    job_free(job);
}

static void a_host_that_admits_no_calls_dials_back_and_its_children_find_other_parents(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 9, "tree.radix=2");
    sim_drop_new_calls(job->hosts[1], true);
    job_start(job);
    member_want(job->ranks[8], 4);
    SIM_AWAIT(job->sim, 500 * MILLISECOND, share_rails(job, 8, 4, 1));
    sim_reset(job->hosts[1], 100);
    job_fence(job, RH_OK);
    SIM_AWAIT(job->sim, 3 * SECOND, share_rails(job, 8, 4, 1));
    SIM_CHECK(job->sim, job_is_calm(job));
    job_free(job);
}

static void a_closed_firewall_gives_each_address_and_its_outcome(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 3, "timeouts.peer=3s");
    for (int i = 0; i < 3; i++)
        sim_add_address(job->hosts[i], "docker0", "172.17.0.1/16", 10 + i);
    job_start(job);
    sim_drop_new_calls(job->hosts[1], true);
    sim_drop_new_calls(job->hosts[2], true);
    member_want(job->ranks[1], 2);
    SIM_AWAIT(job->sim, 3100 * MILLISECOND, member_verdict(job->ranks[2], 1) == RH_PEER_UNREACHABLE);
    const struct answer *gone = &job->ranks[1]->gone;
    SIM_CHECK(job->sim, answer_says(gone, "train.1 on node1: cannot reach train.2 on node2 after 3 s"));
    SIM_CHECK(job->sim, answer_says(gone, "\n  10.0.0.3:") && answer_says(gone, "no answer"));
    SIM_CHECK(job->sim, answer_says(gone, "not tried: this host has the same address (docker0)"));
    job_free(job);
}

static void all_pairs_meet_with_few_descriptors(void **state)
{
    (void)state;
    struct job *job = job_new(1, 1, 70, "");
    job->descriptors = 40;
    job_start(job);
    for (int one = 0; one < job->size; one++)
        for (int other = 0; other < job->size; other++)
            member_want(job->ranks[one], other);
    for (int rank = 0; rank < job->size; rank++)
        SIM_AWAIT(job->sim, 10 * SECOND, job->ranks[rank]->railed.count == 69);
    SIM_CHECK(job->sim, job_is_calm(job));
    job_free(job);
}

static void a_dropped_peer_is_told_and_gets_no_more_rails(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, 3, "");
    oob_drop_peer(job->ranks[1]->oob, 2, RH_PEER_ABORTED);
    member_want(job->ranks[2], 1);
    SIM_AWAIT(job->sim, SECOND, member_verdict(job->ranks[2], 1) == RH_PEER_ABORTED);
    job_fence(job, RH_OK);
    SIM_CHECK(job->sim, !job->ranks[1]->railed.count && !job->ranks[1]->gone.count);
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_that_all_dial_end_with_the_right_rails_whatever_is_reset),
        cmocka_unit_test(two_that_dial_each_other_end_with_one_control_connection),
        cmocka_unit_test(aliases_of_one_wire_get_one_rail),
        cmocka_unit_test(two_cards_on_one_subnet_get_a_rail_each_with_or_without_a_switch),
        cmocka_unit_test(a_dead_path_is_reported_once_and_used_when_it_comes_to_life),
        cmocka_unit_test(a_path_that_returns_is_used_again_and_control_moves_meanwhile),
        cmocka_unit_test(a_reset_rail_is_replaced_at_once),
        cmocka_unit_test(both_ends_agree_on_a_priority_that_one_has_set),
        cmocka_unit_test(a_host_that_admits_no_calls_dials_back_and_its_children_find_other_parents),
        cmocka_unit_test(a_closed_firewall_gives_each_address_and_its_outcome),
        cmocka_unit_test(all_pairs_meet_with_few_descriptors),
        cmocka_unit_test(a_dropped_peer_is_told_and_gets_no_more_rails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
