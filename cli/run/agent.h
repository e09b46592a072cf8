/* The process that starts a share of the ranks, and stays with them: it reports their output and exits to
 * the launcher, and carries out its orders. If the launcher goes, it kills them. */
#pragma once

#include "cli/run/plan.h"

/* How many ranks one agent can keep under this host's limit on descriptors. */
int agent_capacity(void);

/* The agent's whole life; returns its exit status. It takes over the tether's socket and the plan's.
 * `signals` is from signals_open(). */
int agent_main(const struct plan *plan, struct share share, int tether_fd, int signals);
