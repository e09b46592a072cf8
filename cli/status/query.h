/* A query asks the first target that answers, until the snapshot is complete or the time is up. */
#pragma once

#include "cli/status/snapshot.h"
#include "cli/status/targets.h"

/* Fills an empty snapshot. It fails only if no process answered, and then gives the outcome for each. The
 * status is RH_NOT_FOUND if all of them are gone. */
rh_status query_job(const struct query_targets *targets, nanos timeout, struct job_snapshot *snapshot,
                    rh_error *why);
