/* What `railhead run` is asked to start.
 *
 * The launcher starts no rank itself. It gives each agent a share of the ranks, and then only passes on
 * signals and gathers output and exits. An agent is a fork of the launcher, or in a job across hosts a
 * command that a remote shell runs. All of these processes have one thread. */
#pragma once

#include "base/clock.h"
#include "cli/run/job/hosts.h"
#include "cli/ui/command.h"
#include "config/settings.h"

/* The ranks inherit the job's name, size, key and root through the environment. */
struct run_plan {
    /* For the agents. */
    char **program;         /* with its arguments; ends with NULL */
    struct words variables; /* NAME=VALUE, on top of the environment */
    const char *directory;  /* NULL for the launcher's own */
    bool bind;
    nanos grace;   /* from asking the ranks to end until killing them */
    nanos silence; /* after which a launcher and an agent give each other up, or NEVER */
    int root_fd;   /* the listening socket for rank 0, or -1 */

    /* For the launcher. */
    int size;
    struct hosts hosts; /* none for a job that stays here */
    const char *rsh;    /* NULL for ssh */
    char *yaml;         /* the file of settings, for hosts that lack it; or NULL */
    size_t yaml_length;
    char *keys; /* likewise those of the key file; or NULL */
    enum security security;
    nanos start_timeout;
    nanos time_limit; /* or NEVER */
    bool keep_going;
    bool tag;
};

/* Consecutive ranks. */
struct rank_range {
    int first;
    int count;
};

static inline bool rank_range_has(struct rank_range ranks, int rank)
{
    return rank >= ranks.first && rank < ranks.first + ranks.count;
}
