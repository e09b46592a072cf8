/* The plan says what `railhead run` is asked to start. The launcher starts no rank itself. It gives each
 * agent a range of ranks, and then only passes on signals and gathers output and exits. An agent is a fork of
 * the launcher, or on another host a command that a remote shell runs. Each starts its processes before any
 * thread. */
#pragma once

#include "base/clock.h"
#include "cli/run/job/hosts.h"
#include "cli/ui/command.h"
#include "config/settings.h"

/* So many agents in a row have so many ranks each. */
struct layout_run {
    int agents;
    int ranks;
};

/* The ranks inherit the job's name, size, key and root through the environment. */
struct run_plan {
    /* The agents use these. */
    char **program;         /* The program and its arguments end with NULL. */
    struct words variables; /* Each NAME=VALUE is added to the environment. */
    const char *directory;  /* NULL means the launcher's own. */
    bool bind;
    bool no_mpi;
    int size;
    struct layout_run *layout;
    int layout_count;
    nanos grace;   /* Ranks that were asked to end are killed after this long. */
    nanos silence; /* This is the heartbeat timeout between launcher and agent, or NEVER. */
    int root_fd;   /* This is the listening socket for rank 0, or -1. */

    /* Only the launcher uses these. */
    struct hosts hosts; /* This is empty for a job on this host. */
    const char *rsh;    /* NULL means ssh. */
    char *yaml;         /* This is the file of settings, for hosts that lack it, or NULL. */
    size_t yaml_length;
    char *keys; /* This is the content of the key file, or NULL. */
    enum security security;
    nanos start_timeout;
    nanos time_limit; /* This may be NEVER. */
    bool keep_going;
    bool tag;
};

struct rank_range {
    int first;
    int count;
};

static inline bool rank_range_has(struct rank_range ranks, int rank)
{
    return rank >= ranks.first && rank < ranks.first + ranks.count;
}

/* Adds the next agents. */
void plan_add_agents(struct run_plan *plan, struct layout_run run);
