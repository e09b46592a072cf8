/* The process that starts a share of the ranks, and stays with them: it reports their output and exits to
 * the launcher, and carries out its orders. If the launcher goes, it kills them. */
#pragma once

#include "cli/run/job/plan.h"
#include "cli/run/protocol/agent_channel.h"

struct placement {
    struct rank_range ranks;
    struct rank_range local_ranks; /* all the ranks on this host */
    bool remote;                   /* the launcher's standard input is not this process's */
};

/* How many ranks one agent can keep under this host's limit on descriptors. */
int agent_capacity(void);

/* Changes the directory in which ranks will start. */
rh_status agent_change_directory(const char *directory, rh_error *why);

/* Sends what is left. If the tether is garbled, says so on stderr, which the launcher quotes. */
void agent_disconnect(struct agent_channel *channel);

/* The rest of the agent's life; returns its exit status. It takes over the tether and the plan's socket.
 * `signals` is from signals_open(). */
int agent_main(const struct run_plan *plan, struct placement placement, struct agent_channel *channel,
               int signals);
