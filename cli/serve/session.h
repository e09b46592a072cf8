/* A session is the context in which serve, publish and lookup run. It belongs to no job, but takes its key
 * and network settings from a job's file. */
#pragma once

#include "cli/ui/command.h"

#include <railhead.h>

/* Exits if the process cannot start. */
rh_context *session_open(rh_options options);

/* Closes the context, and returns `status`, or a failure if closing failed. */
int session_close(rh_context *rh, int status);

/* Blocks SIGTERM and SIGINT for session_run(). Call it before anything shows that this process is up. */
void session_defer_signals(void);

/* Runs callbacks, and passes on events unless `on_event` is NULL, until one of those signals comes. */
int session_run(rh_context *rh, void (*on_event)(rh_context *rh, const rh_event *event));
