/* What serve, publish and lookup share: a process of its own with the key and the network settings of a job
 * whose file it may read, and a way to run until it is told to stop. */
#pragma once

#include "cli/ui/command.h"

#include <railhead.h>

/* Exits if the process cannot start. */
rh_context *session_open(rh_options options);

/* Leaves, and returns `status`, or a failure if leaving failed. */
int session_close(rh_context *rh, int status);

/* Holds back SIGTERM and SIGINT for session_run(). It comes before anything tells that this process is up. */
void session_defer_signals(void);

/* Runs callbacks, and passes on events unless `on_event` is NULL, until one of those signals comes. */
int session_run(rh_context *rh, void (*on_event)(rh_context *rh, const rh_event *event));
