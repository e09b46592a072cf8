/* A session is the context in which serve and its clients run. It belongs to no job, but takes its key
 * and network settings from a job's file. */
#pragma once

#include "cli/ui/command.h"

#include <railhead.h>

/* Closes the context, and returns `status`, or a failure if closing failed. */
int session_close(rh_context *rh, int status);

/* Blocks SIGTERM and SIGINT for session_run(). Call it before anything shows that this process is up. */
void session_defer_signals(void);
bool session_is_told_to_stop(void);

/* Runs callbacks, and passes on events unless `on_event` is NULL, until one of those signals comes. */
int session_run(rh_context *rh, void (*on_event)(rh_context *rh, const rh_event *event));
