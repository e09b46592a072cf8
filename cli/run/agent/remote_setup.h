/* Remote setup sends the plan to an agent on another host. All of it goes over the agent channel, so that no
 * shell reads an argument and no command line holds the key. */
#pragma once

#include "cli/run/job/plan.h"
#include "cli/run/protocol/agent_channel.h"

/* This option after `railhead run` makes the process a remote agent. */
#define REMOTE_AGENT_OPTION "--agent"

/* The launcher calls this. It also sends its RAILHEAD_* variables, those of MPI, PATH and LD_LIBRARY_PATH. */
void remote_setup_send(struct agent_channel *channel, const struct run_plan *plan, struct rank_range ranks,
                       const char *host);

/* Runs a remote agent, whose standard input and output are the channel. */
_Noreturn void remote_setup_agent_main(void);
