/* What `railhead run` is asked to start.
 *
 * The launcher starts no rank itself. It gives each agent a share of the ranks, and then only passes on
 * signals and gathers output and exits. All of these processes have one thread. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>

/* The ranks inherit the job's name, size, key and root through the environment. */
struct plan {
    char **program; /* with its arguments; ends with NULL */
    int size;
    int root_fd; /* the listening socket for rank 0 */
    bool keep_going;
    nanos grace; /* from asking the ranks to end until killing them */
};

/* The ranks of one agent. */
struct share {
    int first;
    int count;
};
