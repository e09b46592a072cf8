/* Large jobs, whose ranks share one table. SIM_RANKS=10000 sets their size. */
#include "job.h"
#include "oob/status/state.h"

#include <stdio.h>
#include <stdlib.h>

enum { RANKS_PER_HOST = 50, RADIX = 16 };

static int large_size(void)
{
    const char *size = getenv("SIM_RANKS");
    return size ? (int)strtol(size, NULL, 10) : 2000;
}

static size_t heap_depth(int size)
{
    size_t depth = 0;
    for (int rank = size - 1; rank > 0; rank = (rank - 1) / RADIX)
        depth++;
    return depth;
}

static struct job *start(int size)
{
    return job_running(1, 1 + size / RANKS_PER_HOST, size, "tree.radix=16");
}

static size_t depth_of(const struct job *job)
{
    size_t depth = 0;
    for (int rank = 0; rank < job->size; rank++)
        if (job->ranks[rank]->oob)
            depth = MAX(depth, job->ranks[rank]->oob->job->parent_link.depth);
    return depth;
}

struct cost {
    double start; /* writes for each rank */
    double fence;
    double leave;
    size_t depth;
};

static double writes_since(const struct job *job, uint64_t *mark)
{
    uint64_t before = *mark;
    *mark = sim_counters(job->sim).writes;
    return (double)(*mark - before) / job->size;
}

static struct cost measure(int size)
{
    uint64_t mark = 0;
    struct job *job = start(size);
    struct cost cost = {.start = writes_since(job, &mark), .depth = depth_of(job)};
    job_fence(job, RH_OK);
    cost.fence = writes_since(job, &mark);
    for (int rank = 0; rank < size; rank++) {
        const struct member *member = job->ranks[rank];
        SIM_CHECK(job->sim, sim_open_sockets(member->process) <= RADIX + 4);
        SIM_CHECK(job->sim, rank == 0 || member->oob->peers->by_number.count <= RADIX + 2);
        oob_leave(member->oob, NEVER);
    }
    JOB_AWAIT(job, 100 * MILLISECOND, left, 1);
    cost.leave = writes_since(job, &mark);
    SIM_CHECK(job->sim, job_is_calm(job));
    printf("%d ranks: depth %zu; messages a rank: %.1f to start, %.1f to fence, %.1f to leave\n", size,
           cost.depth, cost.start, cost.fence, cost.leave);
    job_free(job);
    return cost;
}

/* The job is ten times the size, and a rank may pay for the one more level. */
static void messages_grow_linearly_and_depth_logarithmically(void **state)
{
    (void)state;
    struct cost small = measure(large_size() / 10);
    struct cost large = measure(large_size());
    assert_true(large.start < 1.5 * small.start);
    assert_true(large.fence < 1.5 * small.fence);
    assert_true(large.leave < 1.5 * small.leave);
    assert_int_equal(small.depth, heap_depth(large_size() / 10));
    assert_int_equal(large.depth, heap_depth(large_size()));
}

static void when_one_in_a_hundred_is_killed_the_rest_agree(void **state)
{
    (void)state;
    struct job *job = start(large_size());
    for (int killed = 0; killed < job->size / 100;) {
        struct member *victim = job->ranks[killed ? sim_random(job->sim, (uint64_t)job->size) : 0];
        killed += victim->oob != NULL;
        member_kill(victim);
    }
    job_fence(job, RH_PEER_LOST);
    job_fence(job, RH_OK);
    for (int rank = 0; rank < job->size; rank++) {
        if (job->ranks[rank]->oob) {
            SIM_CHECK(job->sim, job->ranks[rank]->gone.count == job->size / 100);
            continue;
        }
        for (int other = 0; other < job->size; other++)
            SIM_CHECK(job->sim,
                      !job->ranks[other]->oob || member_verdict(job->ranks[other], rank) == RH_PEER_LOST);
    }
    assert_in_range(depth_of(job), 1, 2 * heap_depth(job->size));
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_grow_linearly_and_depth_logarithmically),
        cmocka_unit_test(when_one_in_a_hundred_is_killed_the_rest_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
