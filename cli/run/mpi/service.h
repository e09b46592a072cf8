/* An agent serves its ranks' MPI libraries, which learn of their job and exchange addresses through PMI-1 or
 * PMIx. A fence, which PMI-1 calls a barrier, goes through the launcher (launcher/mpi_job.h). To MPI each
 * agent is a host. */
#pragma once

#include "cli/run/job/plan.h"
#include "cli/run/protocol/agent_channel.h"

struct mpi_service;

/* Every rank costs the agent this one, for PMI-1. One that calls PMIx costs three more. */
enum { MPI_DESCRIPTORS_PER_RANK = 1 };

/* Sets the variables that all the agent's ranks share. Returns NULL and sets errno on failure. */
struct mpi_service *mpi_service_open(const struct run_plan *plan, struct rank_range ranks,
                                     struct agent_channel *channel);

/* The process must end soon afterwards, since libpmix's threads go on. */
void mpi_service_close(struct mpi_service *service);

/* Returns the rank's end of its PMI-1 connection, for the caller to close, or -1 with errno set. */
int mpi_service_add_rank(struct mpi_service *service, int rank);

/* Call the second whenever the descriptor is readable, and before reporting a rank's exit. */
int mpi_service_descriptor(const struct mpi_service *service);
void mpi_service_progress(struct mpi_service *service);

/* Takes any message of the launcher's, and acts on those about fences. */
void mpi_service_take(struct mpi_service *service, const struct agent_message *message);
