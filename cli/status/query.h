/* Asks a job, through the first entrance that answers, until the picture is complete or the time is up. */
#pragma once

#include "cli/status/snapshot.h"
#include "cli/status/targets.h"

/* It fails only if no process answered, and then says what each led to: with RH_NOT_FOUND if all are gone.
 * The picture is to be empty at first. */
rh_status query_job(const struct query_targets *targets, nanos timeout, struct job_snapshot *snapshot,
                    rh_error *why);
