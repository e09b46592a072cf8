/* Fences that ranks leave. */
#include "job.h"
#include "oob/status/state.h"

#include <string.h>

enum { SIZE = 7 };

static void check_all(struct job *job, int fences, rh_status status, const char *words)
{
    JOB_AWAIT(job, 20 * SECOND, fenced, fences);
    for (int rank = 0; rank < SIZE; rank++) {
        const struct member *member = job->ranks[rank];
        SIM_CHECK(job->sim,
                  !member->oob || (member->fenced.status == status && answer_says(&member->fenced, words)));
    }
}

static void leave(struct job *job, int rank)
{
    oob_leave(job->ranks[rank]->oob, NEVER);
    SIM_AWAIT(job->sim, 10 * SECOND, !job->ranks[rank]->oob);
}

static void a_fence_names_once_those_that_left_without_calling_it(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, SIZE, "tree.radix=2");
    leave(job, 0);
    for (int rank = 2; rank < SIZE; rank++)
        oob_fence(job->ranks[rank]->oob);
    leave(job, 1);
    check_all(job, 1, RH_PEER_LEFT,
              "without ranks 0-1\n  train.0 on node0 left the job without calling it\n  train.1 on");
    job_fence(job, RH_OK);

    leave(job, 5);
    member_kill(job->ranks[6]);
    job_fence(job, RH_PEER_LOST);
    check_all(job, 3, RH_PEER_LOST,
              "train.5 on node2 left the job without calling it\n  train.6 on node0 is lost");
    job_fence(job, RH_OK);
    job_free(job);
}

/* The bits of the seed say which ranks call the fence and leave at once. The last rank stays. */
static void call_and_leave(uint64_t seed)
{
    struct job *job = job_running(seed, 3, SIZE, "tree.radix=2");
    uint64_t leavers = 1 + seed % 63;
    for (int leaves = 1; leaves >= 0; leaves--) {
        for (int rank = 0; rank < SIZE; rank++) {
            struct member *member = job->ranks[rank];
            if ((int)(leavers >> rank & 1) != leaves)
                continue;
            oob_publish(member->oob, "name", member->log.name, strlen(member->log.name), NULL);
            oob_fence(member->oob);
            if (leaves)
                oob_leave(member->oob, NEVER);
            sim_run(job->sim, (nanos)sim_random(job->sim, seed % 2 ? MILLISECOND : 400 * MILLISECOND));
        }
    }
    sim_run(job->sim, 10 * SECOND);
    check_all(job, 1, RH_OK, "");
    struct member *stayer = job->ranks[SIZE - 1];
    for (int rank = 0; rank < SIZE; rank++) {
        oob_lookup(stayer->oob, 1, rank, "name", 0);
        SIM_CHECK(job->sim,
                  stayer->found.status == RH_OK && !strcmp(stayer->found.text, job->ranks[rank]->log.name));
    }
    job_fence(job, RH_PEER_LEFT);
    job_fence(job, RH_OK);
    job_free(job);
}

static void a_rank_that_calls_a_fence_and_leaves_counts_with_its_values(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(252), call_and_leave);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fence_names_once_those_that_left_without_calling_it),
        cmocka_unit_test(a_rank_that_calls_a_fence_and_leaves_counts_with_its_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
