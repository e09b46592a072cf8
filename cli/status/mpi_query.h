/* The ranks of an MPI job are endpoints of the provider, each a job of its own. This asks each, and joins the
 * answers into the snapshot of one job. */
#pragma once

#include "cli/status/snapshot.h"
#include "cli/status/targets.h"

/* Like query_job(), for targets that have MPI ranks. The snapshot says why any of them does not answer. */
void query_mpi_job(const struct query_targets *targets, nanos timeout, struct job_snapshot *snapshot);
