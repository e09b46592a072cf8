/* This is the launcher's part in serving MPI (mpi/service.h). It completes fences, and knows which ranks are
 * inside MPI and where their endpoints are. */
#pragma once

#include "cli/discovery/discovery.h"
#include "cli/run/launcher/agent_handle.h"

struct mpi_fence {
    int arrived;
    struct iovec *parts; /* These came from the agents that have arrived. */
};

struct mpi_job {
    int size;
    struct agent_handle *agents;
    int agent_count;
    struct discovery_rank *ranks; /* This is NULL until a rank has called MPI_Init(). */
    struct mpi_fence fences[MPI_PROTOCOLS];
    int unfinalized; /* This rank was the first to exit without MPI_Finalize(), or is -1. */
};

/* Takes any message of an agent's. */
void mpi_job_take(struct mpi_job *job, const struct agent_message *message);

/* Returns, once, a rank that has exited with status 0 although the others would wait for it. Otherwise -1. */
int mpi_job_take_unfinalized(struct mpi_job *job);

void mpi_job_free(struct mpi_job *job);
