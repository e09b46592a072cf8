/* On an overloaded host a process runs for moments, seconds apart, and so each step of a handshake takes that
 * long. It is slow and not gone: nobody may be declared lost, and every connection must be made in the end.
 */
#include "job.h"

enum { SIZE = 6, HOSTS = 3 };

struct load {
    struct member *member;
    struct sim_event turn;
    nanos pause; /* the longest, or 0 for a process that has no load */
};

static void take_turn(void *owner)
{
    struct load *load = owner;
    struct sim *sim = load->member->sim;
    bool runs = sim_is_stopped(load->member->process) || !load->pause;
    member_stop(load->member, !runs);
    if (!load->pause)
        return;
    nanos time =
        runs ? 20 * MICROSECOND : load->pause / 2 + (nanos)sim_random(sim, (uint64_t)load->pause / 2);
    sim_schedule(sim, &load->turn, time);
}

static bool all_have_rails(const struct job *job)
{
    for (int rank = 0; rank < SIZE; rank++)
        for (int peer = 0; peer < SIZE; peer++)
            if (peer != rank && !member_rails(job->ranks[rank], peer, NULL))
                return false;
    return true;
}

static bool anybody_is_gone(const struct job *job)
{
    for (int rank = 0; rank < SIZE; rank++)
        if (job->ranks[rank]->gone.count)
            return true;
    return false;
}

static void overload(uint64_t seed)
{
    struct job *job = job_running(seed, HOSTS, SIZE, "tree.radix=2 timeouts.peer=3s timeouts.handshake=3s");
    struct load loads[SIZE];
    nanos pause = 200 * MILLISECOND + (nanos)sim_random(job->sim, 2 * SECOND);
    for (int rank = 0; rank < SIZE; rank++) {
        loads[rank] = (struct load){job->ranks[rank],
                                    {.fire = take_turn, .owner = &loads[rank]},
                                    sim_random(job->sim, 4) ? pause : 0};
        for (int peer = 0; peer < SIZE; peer++)
            member_want(job->ranks[rank], peer);
        take_turn(&loads[rank]);
    }
    for (int round = 0; round < 4; round++) {
        SIM_AWAIT(job->sim, 200 * pause, all_have_rails(job) || anybody_is_gone(job));
        sim_reset(job->hosts[sim_random(job->sim, HOSTS)], 100);
        sim_run(job->sim, 2 * pause);
        SIM_CHECK(job->sim, !anybody_is_gone(job));
    }
    for (int rank = 0; rank < SIZE; rank++) {
        sim_cancel(job->sim, &loads[rank].turn);
        member_stop(job->ranks[rank], false);
    }
    job_fence(job, RH_OK);
    job_free(job);
}

static void slow_handshakes_get_nobody_declared_lost(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(300), overload);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(slow_handshakes_get_nobody_declared_lost)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
