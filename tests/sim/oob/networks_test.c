/* Networks that pass some packets and not others, hosts whose addresses change, and suspended processes. */
#include "dataplane/core/endpoint.h"
#include "traffic.h"

static struct traffic_run *connected_pair(uint64_t seed, int wires, const char *settings)
{
    struct traffic_run *run = traffic_new(seed, 2, wires, settings);
    SIM_CHECK(run->sim,
              traffic_start(run, (struct task){.kind = TASK_SEND, .peer = 1, .length = 8, .tag = 1}));
    traffic_drain(run);
    sim_run(run->sim, SECOND);
    return run;
}

static struct task *start_put(struct traffic_run *run, int rank, size_t length)
{
    struct task *put =
        traffic_start(run, (struct task){.kind = TASK_PUT, .rank = rank, .peer = 1 - rank, .length = length});
    SIM_CHECK(run->sim, put);
    return put;
}

static void finish(struct traffic_run *run)
{
    traffic_drain(run);
    traffic_audit(run);
    traffic_free(run);
}

static int count_warnings(const struct job *job, const char *words)
{
    int count = 0;
    for (int rank = 0; rank < job->size; rank++) {
        const struct answer *warned = &job->ranks[rank]->warned;
        SIM_CHECK(job->sim, warned->count <= 1);
        count += warned->count && answer_says(warned, words);
    }
    return count;
}

/* ---- Packets that vanish by size ---- */

static void join_through_a_hole(uint64_t seed)
{
    static const size_t limits[] = {1400, 1000, 300};
    struct job *job = job_new(seed, 2, 2, "");
    sim_drop_large(job->hosts[seed % 2], "e0", limits[seed % COUNT_OF(limits)]);
    job_start(job);
    static const char value[60000];
    for (int rank = 0; rank < job->size; rank++)
        oob_publish(job->ranks[rank]->oob, "large", value, sizeof value, NULL);
    job_fence(job, RH_OK);
    SIM_CHECK(job->sim, count_warnings(job, "drops large packets") == 1);
    job_free(job);
}

static void a_path_that_drops_large_packets_either_way_gets_smaller_ones_and_one_warning(void **state)
{
    (void)state;
    sim_for_seeds(12, join_through_a_hole);
}

static void a_path_that_drops_even_the_smallest_is_named_as_the_cause(void **state)
{
    (void)state;
    struct job *job = job_new(1, 2, 2, "timeouts.start=10s");
    sim_drop_large(job->hosts[0], "e0", 50);
    job_start_rank(job, 0);
    job_start_rank(job, 1);
    JOB_AWAIT(job, 11 * SECOND, joined, 1);
    SIM_CHECK(job->sim,
              answer_says(&job->ranks[1]->joined, "small packets get through, and large ones vanish"));
    job_free(job);
}

static void hole_opens(uint64_t seed)
{
    struct traffic_run *run = connected_pair(seed, 1 + (int)(seed % 2), "");
    sim_drop_large(run->job->hosts[seed / 2 % 2], "e0", 1000);
    struct task *puts[] = {start_put(run, 0, SPREAD_MAX), start_put(run, 1, SPREAD_MAX)};
    SIM_AWAIT(run->sim, seed % 2 ? SECOND : 5 * SECOND, puts[0]->done && puts[1]->done);
    finish(run);
}

static void a_hole_that_opens_under_a_rail_loses_nothing(void **state)
{
    (void)state;
    sim_for_seeds(20, hole_opens);
}

static void a_hole_that_cannot_be_passed_gives_a_final_status_in_time(void **state)
{
    (void)state;
    struct traffic_run *run = connected_pair(1, 1, "timeouts.peer=10s");
    traffic_part(run, 0, 1);
    sim_drop_large(run->job->hosts[1], "e0", 50);
    struct task *put = start_put(run, 0, SPREAD_MAX);
    SIM_AWAIT(run->sim, 11 * SECOND, put->done);
    SIM_CHECK(run->sim, put->status == RH_PEER_UNREACHABLE);
    SIM_CHECK(run->sim, answer_says(&run->job->ranks[0]->gone, "large ones vanish"));
    traffic_free(run);
}

/* ---- Connections that are made, and then stall ---- */

enum { HANDSHAKE_FITS = 4000 };

static void redialling_a_rail_is_no_progress(void **state)
{
    (void)state;
    struct traffic_run *run = connected_pair(1, 1, "timeouts.peer=10s");
    traffic_part(run, 0, 1);
    sim_drop_long_flows(run->job->hosts[1], "e0", HANDSHAKE_FITS);
    struct task *put = start_put(run, 0, 10000);
    const struct endpoint *endpoint = endpoint_find(&run->ranks[0].node->dp, 1);
    SIM_AWAIT(run->sim, 5500 * MILLISECOND, endpoint->health.unresponsive);
    SIM_AWAIT(run->sim, 8 * SECOND, put->done);
    SIM_CHECK(run->sim, put->status == RH_PEER_UNREACHABLE &&
                            strstr(endpoint->final_status.message, "no data has got through"));
    traffic_free(run);
}

static void a_path_that_keeps_stalling_is_left_alone_beside_a_sound_one(void **state)
{
    (void)state;
    struct traffic_run *run = connected_pair(1, 2, "");
    sim_drop_long_flows(run->job->hosts[1], "e1", HANDSHAKE_FITS);
    nanos stalled = 0;
    for (int round = 0; round < 100; round++) {
        nanos began = sim_now(run->sim);
        struct task *put = start_put(run, 0, 200000);
        SIM_AWAIT(run->sim, 2 * SECOND, put->done);
        stalled += sim_now(run->sim) - began;
        sim_run(run->sim, 200 * MILLISECOND);
    }
    SIM_CHECK(run->sim, stalled < 4 * SECOND);
    finish(run);
}

static void start_large_fence(struct job *job)
{
    static const char value[60000];
    for (int rank = 0; rank < job->size; rank++) {
        oob_publish(job->ranks[rank]->oob, "large", value, sizeof value, NULL);
        oob_fence(job->ranks[rank]->oob);
    }
}

static void control_stalls(uint64_t seed)
{
    struct job *job = job_running(seed, 2, 2, "timeouts.peer=10s");
    sim_drop_long_flows(job->hosts[seed % 2], "e0", HANDSHAKE_FITS);
    start_large_fence(job);
    SIM_AWAIT(job->sim, 6 * SECOND, job->ranks[0]->warned.count || job->ranks[1]->warned.count);
    JOB_AWAIT(job, 20 * SECOND, gone, 1);
    JOB_AWAIT(job, SECOND, fenced, 1);
    job_free(job);
}

static void redialling_a_control_connection_is_no_progress(void **state)
{
    (void)state;
    sim_for_seeds(4, control_stalls);
}

static void control_moves(uint64_t seed)
{
    struct job *job = job_new(seed, 2, 2, "");
    sim_add_address(job->hosts[0], "e1", "10.1.0.1/16", 1);
    sim_add_address(job->hosts[1], "e1", "10.1.0.2/16", 1);
    job_start(job);
    sim_drop_long_flows(job->hosts[seed % 2], "e0", HANDSHAKE_FITS);
    start_large_fence(job);
    JOB_AWAIT(job, 12 * SECOND, fenced, 1);
    SIM_CHECK(job->sim, job->ranks[0]->fenced.status == RH_OK && job->ranks[1]->fenced.status == RH_OK);
    job_free(job);
}

static void control_leaves_a_path_that_keeps_stalling(void **state)
{
    (void)state;
    sim_for_seeds(4, control_moves);
}

/* ---- Hosts that change ---- */

static void addresses_change(uint64_t seed)
{
    struct job *job = job_running(seed, 4, 8, seed % 2 ? "tree.radix=2" : "");
    member_want(job->ranks[seed % 4], 7 - (int)(seed % 4));
    sim_run(job->sim, SECOND);
    sim_change_address(job->hosts[seed % 4], "e0", "10.0.0.77/16");
    sim_run(job->sim, (nanos)sim_random(job->sim, 8 * SECOND));
    for (int one = 0; one < job->size; one++)
        for (int other = 0; other < one; other++)
            member_want(job->ranks[one], other);
    sim_run(job->sim, 40 * SECOND);
    job_fence(job, RH_OK);
    for (int one = 0; one < job->size; one++)
        for (int other = 0; other < job->size; other++)
            SIM_CHECK(job->sim, member_rails(job->ranks[one], other, NULL) == (one != other));
    job_free(job);
}

static void a_job_goes_on_when_any_hosts_address_changes(void **state)
{
    (void)state;
    sim_for_seeds(40, addresses_change);
}

static void a_transfer_outlives_the_address_that_it_began_on(void **state)
{
    (void)state;
    struct traffic_run *run = connected_pair(1, 1, "");
    start_put(run, 0, SPREAD_MAX);
    sim_run(run->sim, 200 * MICROSECOND);
    sim_change_address(run->job->hosts[1], "e0", "10.0.0.77/16");
    finish(run);
}

static void an_interface_that_appears_later_gets_a_rail(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 2, "");
    member_want(job->ranks[0], 1);
    sim_run(job->sim, SECOND);
    sim_add_address(job->hosts[0], "e1", "10.1.0.1/16", 1);
    sim_run(job->sim, 100 * SECOND);
    sim_add_address(job->hosts[1], "e1", "10.1.0.2/16", 1);
    SIM_AWAIT(job->sim, SECOND, member_rails(job->ranks[0], 1, "e1") == 1);
    job_free(job);
}

/* ---- Idleness ---- */

static void a_dead_path_to_a_host_is_retried_for_one_of_its_ranks_at_a_time(void **state)
{
    (void)state;
    enum { EACH = 8, SECONDS = 20 };
    struct job *job = job_new(1, 2, 2 * EACH, "");
    sim_add_address(job->hosts[0], "e1", "10.1.0.1/16", 1);
    sim_add_address(job->hosts[1], "e1", "10.1.0.2/16", 1);
    job_start(job);
    for (int one = 0; one < job->size; one += 2)
        for (int other = 1; other < job->size; other += 2)
            member_want(job->ranks[one], other);
    sim_run(job->sim, SECOND);
    sim_drop(job->hosts[1], "e1", true);
    sim_run(job->sim, 20 * SECOND);
    uint64_t before = sim_counters(job->sim).connects;
    sim_run(job->sim, SECONDS * SECOND);
    SIM_CHECK(job->sim, sim_counters(job->sim).connects - before <= (uint64_t)job->size * SECONDS);
    sim_drop(job->hosts[1], "e1", false);
    for (int other = 1; other < job->size; other += 2)
        SIM_AWAIT(job->sim, 3 * SECOND, member_rails(job->ranks[0], other, "e1") == 1);
    job_free(job);
}

/* ---- Suspension ---- */

/* The wire is down both before and after, for less than timeouts.peer together. */
static void suspended_in_an_outage(uint64_t seed)
{
    struct traffic_run *run = connected_pair(seed, 1, "timeouts.peer=12s");
    sim_drop(run->job->hosts[0], NULL, true);
    if (seed % 2)
        start_put(run, 0, 100000);
    sim_run(run->sim, (nanos)sim_random(run->sim, 4 * SECOND));
    for (int rank = 0; rank < run->size; rank++)
        member_stop(run->job->ranks[rank], true);
    sim_run(run->sim, 100 * SECOND);
    for (int rank = 0; rank < run->size; rank++)
        member_stop(run->job->ranks[rank], false);
    sim_run(run->sim, (nanos)sim_random(run->sim, 3 * SECOND));
    sim_drop(run->job->hosts[0], NULL, false);
    start_put(run, 1, 100000);
    finish(run);
}

static void time_in_suspension_counts_against_no_peer(void **state)
{
    (void)state;
    sim_for_seeds(40, suspended_in_an_outage);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_that_drops_large_packets_either_way_gets_smaller_ones_and_one_warning),
        cmocka_unit_test(a_path_that_drops_even_the_smallest_is_named_as_the_cause),
        cmocka_unit_test(a_hole_that_opens_under_a_rail_loses_nothing),
        cmocka_unit_test(a_hole_that_cannot_be_passed_gives_a_final_status_in_time),
        cmocka_unit_test(redialling_a_rail_is_no_progress),
        cmocka_unit_test(a_path_that_keeps_stalling_is_left_alone_beside_a_sound_one),
        cmocka_unit_test(redialling_a_control_connection_is_no_progress),
        cmocka_unit_test(control_leaves_a_path_that_keeps_stalling),
        cmocka_unit_test(a_job_goes_on_when_any_hosts_address_changes),
        cmocka_unit_test(a_transfer_outlives_the_address_that_it_began_on),
        cmocka_unit_test(an_interface_that_appears_later_gets_a_rail),
        cmocka_unit_test(a_dead_path_to_a_host_is_retried_for_one_of_its_ranks_at_a_time),
        cmocka_unit_test(time_in_suspension_counts_against_no_peer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
