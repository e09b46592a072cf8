/* Ranks publish and fence in a loop while connections are reset, wires drop, processes stop, and some are
 * killed or leave. All that are left must agree on every fence, and on who is gone and how. */
#include "job.h"

#include "base/hash.h"

#include <stdio.h>
#include <string.h>

enum { SIZE = 10, HOSTS = 4, FAULTS = 12, FENCES_MAX = 512 };

struct run {
    struct job *job;
    rh_status fate[SIZE];
    int entered[SIZE];
    int seen[SIZE];
    uint64_t heard[SIZE][FENCES_MAX]; /* a hash of the ranks that each fence named */
    int goal;
};

static bool is_active(const struct run *run, int rank)
{
    return run->fate[rank] == RH_OK && !sim_is_stopped(run->job->ranks[rank]->process);
}

/* One that has left is named by the first fence that it did not call, and by no other. */
static void check_leaver(const struct run *run, int rank, int other)
{
    const struct member *member = run->job->ranks[rank];
    char words[64];
    snprintf(words, sizeof words, "train.%d on node%d left", other, other % HOSTS);
    bool skipped = run->fate[other] == RH_PEER_LEFT && run->entered[other] == run->seen[rank];
    SIM_CHECK(member->sim, answer_says(&member->fenced, words) == skipped);
}

static void check_fence(struct run *run, int rank)
{
    struct member *member = run->job->ranks[rank];
    const char *names = strstr(member->fenced.text, "without");
    rh_status expected = !names ? RH_OK : strstr(names, "is lost") ? RH_PEER_LOST : RH_PEER_LEFT;
    SIM_CHECK(member->sim, member->fenced.status == expected);
    for (int other = 0; other < SIZE; other++)
        check_leaver(run, rank, other);
    run->heard[rank][run->seen[rank]++] = names ? bytes_hash(names, strlen(names)) : 0;
    for (int other = 0; other < SIZE; other++) {
        /* The values of one that called and left may go down with a rank that is lost. */
        bool took_part = run->fate[other] == RH_PEER_LEFT && run->entered[other] >= run->seen[rank];
        if (run->fate[other] != RH_OK && (!took_part || expected == RH_PEER_LOST))
            continue;
        SIM_CHECK(member->sim, run->entered[other] >= run->seen[rank]);
        char name[16];
        snprintf(name, sizeof name, "v%d", run->seen[rank]);
        int before = member->found.count;
        oob_lookup(member->oob, 1, other, name, 0);
        SIM_CHECK(member->sim, member->found.count == before + 1 && !strcmp(member->found.text, name));
    }
}

static void advance(struct run *run, int rank)
{
    struct member *member = run->job->ranks[rank];
    if (member->fenced.count > run->seen[rank])
        check_fence(run, rank);
    if (run->entered[rank] > run->seen[rank] || run->entered[rank] == run->goal ||
        !sim_random(member->sim, 3))
        return;
    char name[16];
    snprintf(name, sizeof name, "v%d", ++run->entered[rank]);
    oob_publish(member->oob, name, name, strlen(name), NULL);
    oob_fence(member->oob);
}

/* A few steps of every rank, then a pause that is often short enough to catch them half way. */
static void work(struct run *run, nanos pause)
{
    struct sim *sim = run->job->sim;
    for (uint64_t steps = 1 + sim_random(sim, 4); steps > 0; steps--) {
        for (int rank = 0; rank < SIZE; rank++)
            if (is_active(run, rank))
                advance(run, rank);
        sim_run(sim, (nanos)sim_random(sim, 400 * MICROSECOND));
    }
    sim_run(sim, (nanos)sim_random(sim, (uint64_t)pause));
}

static void strike(struct run *run)
{
    struct job *job = run->job;
    int rank = (int)sim_random(job->sim, sim_random(job->sim, 2) ? 3 : SIZE - 2);
    struct sim_host *host = job->hosts[sim_random(job->sim, HOSTS)];
    uint64_t fault = sim_random(job->sim, 10);
    if (fault < 3 || run->fate[rank] != RH_OK) {
        sim_reset(host, 60);
    } else if (fault < 5) {
        sim_drop(host, NULL, true);
        work(run, 6 * SECOND);
        sim_drop(host, NULL, false);
        work(run, 3 * SECOND);
    } else if (fault < 7) {
        member_stop(job->ranks[rank], true);
        work(run, 10 * SECOND);
        member_stop(job->ranks[rank], false);
    } else if (fault < 9) {
        run->fate[rank] = RH_PEER_LOST;
        member_kill(job->ranks[rank]);
    } else {
        run->fate[rank] = RH_PEER_LEFT;
        oob_leave(job->ranks[rank]->oob, NEVER);
        while (job->ranks[rank]->oob)
            work(run, 100 * MILLISECOND);
        work(run, MILLISECOND);
        sim_run(job->sim, 100 * MILLISECOND); /* a goodbye dies with those who alone have heard it */
    }
}

static bool all_done(const struct run *run)
{
    for (int rank = 0; rank < SIZE; rank++)
        if (run->fate[rank] == RH_OK && run->seen[rank] < run->goal)
            return false;
    return true;
}

static void check_agreement(const struct run *run)
{
    struct sim *sim = run->job->sim;
    for (int rank = 0; rank < SIZE; rank++) {
        if (run->fate[rank] != RH_OK)
            continue;
        SIM_CHECK(sim, !memcmp(run->heard[rank], run->heard[SIZE - 1], sizeof run->heard[rank]));
        for (int other = 0; other < SIZE; other++)
            SIM_CHECK(sim, member_verdict(run->job->ranks[rank], other) == run->fate[other]);
    }
}

static void chaos(uint64_t seed)
{
    struct run run = {.job = job_running(seed, HOSTS, SIZE, seed % 2 ? "tree.radix=2" : "tree.radix=4"),
                      .goal = FENCES_MAX};
    for (int i = 0; i < FAULTS; i++) {
        work(&run, sim_random(run.job->sim, 2) ? MILLISECOND : 600 * MILLISECOND);
        work(&run, MICROSECOND);
        strike(&run);
    }
    run.goal = run.entered[SIZE - 1] + 3;
    for (nanos deadline = sim_now(run.job->sim) + 20 * SECOND; !all_done(&run);) {
        SIM_CHECK(run.job->sim, sim_now(run.job->sim) < deadline);
        work(&run, 100 * MILLISECOND);
    }
    sim_run(run.job->sim, SECOND + sim_crash_delay());
    check_agreement(&run);
    job_free(run.job);
}

static void survivors_agree_on_every_fence_and_every_final_status(void **state)
{
    (void)state;
    sim_for_seeds(300, chaos);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(survivors_agree_on_every_fence_and_every_final_status)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
