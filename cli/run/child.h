/* The process of one rank, as its agent sees it.
 *
 * It leads a session of its own, so that a signal reaches whatever it starts. It cannot outlive the agent:
 * it inherits one end of a pipe, its lifeline, and when the agent's end closes for any reason, the kernel
 * kills its whole process group. PR_SET_PDEATHSIG alone would miss a program that runs under a shell. */
#pragma once

#include "cli/run/plan.h"

#include <railhead.h>
#include <sys/resource.h>
#include <sys/types.h>

enum { CHILD_STREAMS = 2, CHILD_DESCRIPTORS = CHILD_STREAMS + 1 };

struct child {
    int rank;
    pid_t pid;
    bool running;
    int output[CHILD_STREAMS]; /* its stdout and stderr, non-blocking; -1 once closed */
    int lifeline;
};

/* Returns 0 once the program runs. Otherwise it returns the status that a shell would give, and there is
 * nothing to release. `files` is the rank's limit on descriptors. */
int child_start(struct child *child, const struct plan *plan, int rank, const struct rlimit *files,
                rh_error *why);

/* Signals the rank and all in its process group. */
void child_signal(const struct child *child, int number);

/* Kills and reaps every child of this process. For a subreaper that comes to all its descendants, also
 * those that left their rank's process group. */
void children_sweep(void);
