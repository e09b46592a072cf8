/* A child is the process of one rank, as its agent sees it. It leads a process group, so that a signal
 * reaches whatever it starts. It cannot outlive the agent: it inherits one end of the death pipe, and when
 * the agent's end closes for any reason, the kernel kills its whole process group. PR_SET_PDEATHSIG alone
 * would miss a program that runs under a shell. */
#pragma once

#include "cli/run/job/plan.h"

#include <railhead.h>
#include <sys/resource.h>
#include <sys/types.h>

enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };
enum { CHILD_STREAMS = 2, CHILD_DESCRIPTORS = CHILD_STREAMS + 1 };

struct child {
    int rank;
    pid_t pid;
    bool running;
    int output[CHILD_STREAMS]; /* Its stdout and stderr are non-blocking, and -1 once closed. */
    int death_pipe;
};

struct spawn_options {
    const struct run_plan *plan;
    struct rank_range local_ranks;
    int first_rank;      /* This is the agent's first. */
    struct rlimit files; /* This is the limit on descriptors. */
    int pmi_fd;          /* This is the rank's own, or -1. */
};

/* Returns 0 once the program runs. Otherwise it returns the status that a shell would give, and there is
 * nothing to release. */
int child_start(struct child *child, const struct spawn_options *options, int rank, rh_error *why);

/* Signals the rank's whole process group. */
void child_signal(const struct child *child, int number);

/* Kills and reaps every child of this process. In a subreaper that includes all descendants, even those that
 * left their rank's process group. */
void children_kill_all(void);
