/* Sockets for a program's own protocol. */
#include "job.h"

static void each_socket_that_is_asked_for_comes_to_both_ends(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, 3, "timeouts.peer=3s");
    for (uint64_t request_id = 1; request_id <= 4; request_id++) {
        oob_dial_socket(job->ranks[1]->oob, request_id, 2);
        oob_dial_socket(job->ranks[2]->oob, request_id, 1);
    }
    oob_cancel_socket(job->ranks[1]->oob, 2, 2);
    sim_run(job->sim, SECOND);
    SIM_CHECK(job->sim, job->ranks[1]->sockets == 7 && job->ranks[2]->sockets == 7);
    sim_cut(job->hosts[1], job->hosts[2], true);
    oob_dial_socket(job->ranks[1]->oob, 5, 2);
    SIM_AWAIT(job->sim, 4 * SECOND, answer_says(&job->ranks[1]->done, "no answer"));
    job_free(job);
}

static struct job *pair_on_two_wires(uint64_t seed)
{
    struct job *job = job_new(seed, 2, 2, "");
    sim_add_address(job->hosts[0], "e1", "10.1.0.1/16", 1);
    sim_add_address(job->hosts[1], "e1", "10.1.0.2/16", 1);
    job_start(job);
    return job;
}

static void run_a_few_events(struct sim *sim)
{
    for (uint64_t events = sim_random(sim, 8); events > 0; events--)
        sim_step(sim, sim_now(sim) + 30 * MILLISECOND);
}

static void pause_either_rank(struct job *job)
{
    struct member *member = job->ranks[sim_random(job->sim, 2)];
    member_stop(member, true);
    sim_run(job->sim, (nanos)sim_random(job->sim, SECOND));
    member_stop(member, false);
}

/* A callee gives its program the socket as it answers. One more than were asked for is one that its dialler
 * has closed. */
static void dial_with_pauses(uint64_t seed)
{
    struct job *job = pair_on_two_wires(seed);
    int asked = 0;
    for (int round = 0; round < 40; round++) {
        if (sim_random(job->sim, 4) == 0) {
            int rank = (int)sim_random(job->sim, 2);
            oob_dial_socket(job->ranks[rank]->oob, (uint64_t)++asked, 1 - rank);
        }
        run_a_few_events(job->sim);
        pause_either_rank(job);
    }
    sim_run(job->sim, 5 * SECOND);
    SIM_CHECK(job->sim, job->ranks[0]->sockets == asked && job->ranks[1]->sockets == asked);
    job_free(job);
}

static void no_socket_is_accepted_that_its_dialler_has_given_up(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(200), dial_with_pauses);
}

static void dial_as_a_wire_is_cut(uint64_t seed)
{
    struct job *job = pair_on_two_wires(seed);
    oob_dial_socket(job->ranks[0]->oob, 1, 1);
    run_a_few_events(job->sim);
    run_a_few_events(job->sim);
    sim_drop(job->hosts[1], seed % 2 ? "e0" : "e1", true);
    SIM_AWAIT(job->sim, 15 * SECOND, job->ranks[0]->sockets == 1);
    job_free(job);
}

static void a_socket_takes_the_other_wire_if_one_is_cut_in_the_handshake(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(200), dial_as_a_wire_is_cut);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_socket_that_is_asked_for_comes_to_both_ends),
        cmocka_unit_test(no_socket_is_accepted_that_its_dialler_has_given_up),
        cmocka_unit_test(a_socket_takes_the_other_wire_if_one_is_cut_in_the_handshake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
