/* Changes of key in a whole job, at each rank's own time. */
#include "job.h"

#define OLD "the key of the simulation"
#define NEW "the next key of the simulation"

enum { SIZE = 9 };

/* Each rank sends one user message for each that takes the keys. */
static void spread_keys(struct job *job, const char *keys, int except)
{
    int first = (int)sim_random(job->sim, SIZE);
    for (int turn = 0; turn < SIZE; turn++) {
        int rank = (first + 4 * turn) % SIZE;
        if (rank != except)
            assert_true(oob_set_keys(job->ranks[rank]->oob, keys));
        for (int from = 0; from < SIZE && except < 0; from++)
            member_send(job->ranks[from], rank, 0, sim_random(job->sim, 50000));
        sim_run(job->sim, (nanos)sim_random(job->sim, turn % 2 ? 200 * MICROSECOND : 500 * MILLISECOND));
    }
}

/* With no overlap, the job falls apart for a while, but for less than timeouts.peer. */
static void rotate(uint64_t seed)
{
    struct job *job = job_running(seed, 3, SIZE, "tree.radix=2");
    int rounds = 1 + (int)(seed % 2);
    if (rounds == 2)
        spread_keys(job, NEW "\n" OLD, -1);
    spread_keys(job, NEW, -1);
    JOB_AWAIT(job, 20 * SECOND, done, rounds * SIZE);
    job_fence(job, RH_OK);
    for (int rank = 0; rank < SIZE; rank++) {
        const struct member *member = job->ranks[rank];
        SIM_CHECK(job->sim, member->parcel_count == (size_t)rounds * SIZE);
        SIM_CHECK(job->sim, !member->failures && !member->gone.count);
    }
    job_free(job);
}

static void a_job_changes_its_key_and_loses_nothing(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(20), rotate);
}

static void leave_one_behind(uint64_t seed)
{
    struct job *job = job_running(seed, 3, SIZE, "tree.radix=2 timeouts.peer=8s");
    int outsider = (int)(seed % SIZE);
    spread_keys(job, NEW, outsider);
    for (int rank = 0; rank < SIZE; rank++)
        if (rank != outsider)
            SIM_AWAIT(job->sim, 30 * SECOND, member_verdict(job->ranks[rank], outsider) == RH_PEER_LOST);
    member_kill(job->ranks[outsider]);
    job_fence(job, RH_PEER_LOST);
    for (int rank = 0; rank < SIZE; rank++)
        SIM_CHECK(job->sim, rank == outsider || job->ranks[rank]->gone.count == 1);
    job_free(job);
}

static void the_job_goes_on_without_a_rank_that_lacks_the_new_key(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(SIZE), leave_one_behind);
}

static void no_backlog_leaves_after_the_key_is_withdrawn(void **state)
{
    (void)state;
    struct job *job = job_running(1, 2, 2, "");
    struct member *root = job->ranks[0];
    size_t before = sim_open_sockets(root->process) + sim_conduits(root->process);
    member_stop(job->ranks[1], true);
    member_send(root, 1, 0, 1 << 20);
    sim_run(job->sim, MILLISECOND);
    assert_true(oob_set_keys(root->oob, NEW));
    assert_int_equal(sim_open_sockets(root->process) + sim_conduits(root->process), before - 1);
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_changes_its_key_and_loses_nothing),
        cmocka_unit_test(the_job_goes_on_without_a_rank_that_lacks_the_new_key),
        cmocka_unit_test(no_backlog_leaves_after_the_key_is_withdrawn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
