/* A simulated job called "train". Its hosts are node0, node1 and so on, at 10.0.0.1, 10.0.0.2 and so on, on
 * one wire by the device e0. Ranks go round the hosts, and the root is at 10.0.0.1:7000. */
#pragma once

#include "member.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct job {
    struct sim *sim;
    int host_count;
    int size;
    size_t descriptors;
    const char *settings; /* for every rank */
    struct sim_host **hosts;
    struct member **ranks; /* NULL until started */
};

struct job *job_new(uint64_t seed, int host_count, int size, const char *settings);
void job_free(struct job *job);

/* A process that claims a rank and begins to join. `settings` go over the job's. The caller frees it. */
struct member *job_claim(struct job *job, int rank, struct sim_host *host, const char *settings);

void job_start_rank(struct job *job, int rank);

/* Starts every rank that has not been, and waits until all have joined. */
void job_start(struct job *job);

/* Both of these. */
struct job *job_running(uint64_t seed, int host_count, int size, const char *settings);

/* Waits until every rank that is still there has had so many of one answer, such as `fenced`. */
#define JOB_AWAIT(job, limit, answer, wanted)                                                                \
    for (int awaited = 0; awaited < (job)->size; awaited++)                                                  \
    SIM_AWAIT((job)->sim, limit,                                                                             \
              !(job)->ranks[awaited]->oob || (job)->ranks[awaited]->answer.count >= (wanted))

/* Every rank that is still there enters a fence, and all must come out of it with this status. */
void job_fence(struct job *job, rh_status status);

/* Whether no rank has had a final status or logged a warning. */
bool job_is_calm(const struct job *job);
