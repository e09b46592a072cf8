/* How the plan reaches an agent on another host. It all goes over the tether, so that no shell reads an
 * argument and no command line holds the key. */
#pragma once

#include "cli/run/job/plan.h"
#include "cli/run/protocol/agent_channel.h"

/* The word after `railhead run` that makes it such an agent. */
#define REMOTE_AGENT_OPTION "--agent"

/* The launcher's side. Its RAILHEAD_* variables go along, and the two search paths. */
void remote_setup_send(struct agent_channel *channel, const struct run_plan *plan, struct rank_range ranks,
                       const char *host);

/* The agent's whole life, with the tether as its standard input and output. */
_Noreturn void remote_setup_agent_main(void);
