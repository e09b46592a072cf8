/* An agent starts a range of ranks on its host, like Open MPI's orted. It reports their output and exits to
 * the launcher, and passes the launcher's signals on. If the launcher dies, the agent kills its ranks. */
#pragma once

#include "cli/run/job/plan.h"
#include "cli/run/protocol/agent_channel.h"

struct placement {
    struct rank_range ranks;
    struct rank_range local_ranks; /* These are all the ranks on this host. */
    bool remote;                   /* The agent does not share the launcher's standard input. */
};

/* Returns how many ranks one agent can run under this host's limit on descriptors. */
int agent_capacity(void);

/* Changes the directory in which ranks will start. */
rh_status agent_change_directory(const char *directory, rh_error *why);

/* Sends what is still queued. If the channel is corrupt, it says so on stderr, which the launcher quotes. */
void agent_disconnect(struct agent_channel *channel);

/* Runs the agent, and returns its exit status. It takes over the channel and the plan's socket. `signals`
 * comes from signals_open(). */
int agent_main(const struct run_plan *plan, struct placement placement, struct agent_channel *channel,
               int signals);
