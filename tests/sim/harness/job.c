#include "job.h"

#include "world.h"

#include <stdio.h>
#include <stdlib.h>

struct job *job_new(uint64_t seed, int host_count, int size, const char *settings)
{
    struct job *job = sim_allocate(sizeof *job);
    *job = (struct job){sim_new(seed), host_count, size, 1024, settings, NULL, NULL};
    job->hosts = sim_allocate((size_t)host_count * sizeof *job->hosts);
    job->ranks = sim_allocate((size_t)size * sizeof *job->ranks);
    for (int i = 0; i < host_count; i++) {
        char text[64];
        snprintf(text, sizeof text, "node%d", i);
        job->hosts[i] = sim_add_host(job->sim, text);
        snprintf(text, sizeof text, "10.0.%d.%d/16", (i + 1) / 256, (i + 1) % 256);
        sim_add_address(job->hosts[i], "e0", text, 0);
    }
    return job;
}

void job_free(struct job *job)
{
    for (int rank = 0; rank < job->size; rank++)
        member_free(job->ranks[rank]);
    sim_free(job->sim);
    free(job->hosts);
    free(job->ranks);
    free(job);
}

struct member *job_claim(struct job *job, int rank, struct sim_host *host, const char *settings)
{
    char all[512];
    snprintf(all, sizeof all, "job=train rank=%d size=%d root=10.0.0.1:7000 %s %s", rank, job->size,
             job->settings, settings);
    struct member *member = member_open(job->sim, host, job->descriptors, all);
    if (member->oob)
        oob_join(member->oob, NULL);
    return member;
}

void job_start_rank(struct job *job, int rank)
{
    member_free(job->ranks[rank]);
    job->ranks[rank] = job_claim(job, rank, job->hosts[rank % job->host_count], "");
    SIM_CHECK(job->sim, job->ranks[rank]->opened.status == RH_OK);
}

void job_start(struct job *job)
{
    for (int rank = 0; rank < job->size; rank++)
        if (!job->ranks[rank])
            job_start_rank(job, rank);
    JOB_AWAIT(job, 20 * SECOND, joined, 1);
    for (int rank = 0; rank < job->size; rank++)
        SIM_CHECK(job->sim, job->ranks[rank]->joined.status == RH_OK);
}

struct job *job_running(uint64_t seed, int host_count, int size, const char *settings)
{
    struct job *job = job_new(seed, host_count, size, settings);
    job_start(job);
    return job;
}

void job_fence(struct job *job, rh_status status)
{
    int wanted = 0;
    for (int rank = 0; rank < job->size; rank++) {
        if (!job->ranks[rank]->oob)
            continue;
        wanted = job->ranks[rank]->fenced.count + 1;
        oob_fence(job->ranks[rank]->oob);
    }
    JOB_AWAIT(job, 60 * SECOND, fenced, wanted);
    for (int rank = 0; rank < job->size; rank++)
        SIM_CHECK(job->sim, !job->ranks[rank]->oob || job->ranks[rank]->fenced.status == status);
}

bool job_is_calm(const struct job *job)
{
    for (int rank = 0; rank < job->size; rank++)
        if (job->ranks[rank]->gone.count || job->ranks[rank]->warned.count)
            return false;
    return true;
}
