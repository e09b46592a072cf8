/* The launcher is the process that the user started. It starts the agents, and decides when the job ends. */
#pragma once

#include "cli/run/job/plan.h"

/* Runs the job, and returns its exit status once no rank is left. If a signal ended the job, it ends this
 * process too. It takes over the plan's socket. */
int launcher_main(const struct run_plan *plan);
