#include "cli/run/launcher/mpi_job.h"

#include <stdlib.h>
#include <string.h>

static void broadcast(struct mpi_job *job, const struct agent_message *message)
{
    for (int i = 0; i < job->agent_count; i++)
        if (job->agents[i].state == AGENT_RUNNING)
            agent_channel_send(&job->agents[i].channel, message);
}

/* An agent gets the others' data only once it is at the fence itself, and all get it in the same order. */
static void take_fence(struct mpi_job *job, const struct agent_message *message)
{
    struct mpi_fence *fence = &job->fences[message->value];
    if (!fence->parts)
        fence->parts = command_allocate((size_t)job->agent_count, sizeof *fence->parts);
    void *copy = memcpy(command_allocate(message->length + 1, 1), message->bytes, message->length);
    fence->parts[fence->arrived++] = (struct iovec){copy, message->length};
    if (fence->arrived < job->agent_count)
        return;
    for (const struct iovec *part = fence->parts; part < fence->parts + job->agent_count; part++) {
        if (part->iov_len)
            broadcast(job, &(struct agent_message){AGENT_MSG_FENCE_DATA, 0, message->value, part->iov_base,
                                                   part->iov_len});
        free(part->iov_base);
    }
    broadcast(job, &(struct agent_message){.kind = AGENT_MSG_FENCE_END, .value = message->value});
    fence->arrived = 0;
}

void mpi_job_take(struct mpi_job *job, const struct agent_message *message)
{
    if (message->kind == AGENT_MSG_MPI_INIT && !job->ranks)
        job->ranks = command_allocate((size_t)job->size, sizeof *job->ranks);
    struct discovery_rank *rank = job->ranks ? &job->ranks[message->rank] : NULL;
    if (message->kind == AGENT_MSG_FENCE && message->value < MPI_PROTOCOLS) {
        take_fence(job, message);
    } else if (message->kind == AGENT_MSG_EXITED && message->value == 0) {
        if (job->unfinalized < 0 && !(rank && rank->finalized))
            job->unfinalized = message->rank;
    } else if (rank && (message->kind == AGENT_MSG_MPI_INIT || message->kind == AGENT_MSG_MPI_FINALIZE)) {
        rank->finalized = message->kind == AGENT_MSG_MPI_FINALIZE;
    } else if (rank && message->kind == AGENT_MSG_MPI_ENDPOINT) {
        free(rank->uri);
        rank->uri = command_require_memory(strndup(message->bytes, message->length));
    }
}

int mpi_job_take_unfinalized(struct mpi_job *job)
{
    int rank = job->ranks ? job->unfinalized : -1;
    if (rank >= 0)
        job->unfinalized = -1;
    return rank;
}

void mpi_job_free(struct mpi_job *job)
{
    for (int rank = 0; job->ranks && rank < job->size; rank++)
        free(job->ranks[rank].uri);
    free(job->ranks);
    for (struct mpi_fence *fence = job->fences; fence < job->fences + MPI_PROTOCOLS; fence++) {
        for (int i = 0; i < fence->arrived; i++)
            free(fence->parts[i].iov_base);
        free(fence->parts);
    }
}
