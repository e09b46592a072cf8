/* The launcher and its agents read their signals from a descriptor instead of dying of them. */
#pragma once

#include <stdbool.h>

/* Blocks the signals, ignores SIGPIPE, and returns a non-blocking signalfd, or -1. A forked child may go on
 * using the descriptor, and reads its own signals from it. */
int signals_open(void);

/* Undoes signals_open(), in a process that is about to run another program. */
void signals_restore(void);

/* Returns whether a signal asks for the job to end, and not merely to be passed on. */
bool signal_ends_job(int number);

/* Ends this process by the signal, so that its parent sees the true cause. */
_Noreturn void signal_die(int number);
