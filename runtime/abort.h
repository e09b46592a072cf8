/* The end of an aborted job, which is the one place where the library ends a process. */
#pragma once

#include <railhead.h>
#include <stdatomic.h>
#include <stdbool.h>

struct abort_state {
    bool survives;      /* RH_SURVIVE_ABORT */
    atomic_bool called; /* rh_abort(), whose thread then ends the process */
    atomic_bool spread; /* the neighbours know */
};

/* From the control plane, on the event thread. */
void abort_has_spread(void *user, int status, const char *words);
