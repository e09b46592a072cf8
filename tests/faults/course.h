/* The life of a job of two contexts in this process: start, every kind of traffic, a change of key,
 * a caller from outside, and finalize. */
#pragma once

#include <stdbool.h>

/* Once, before all runs: puts the job's files in this folder. */
void course_prepare(const char *folder);

/* True if every step succeeded, and false if one reported a failure; either way both contexts are gone. It
 * ends the process if data is wrong, or if a wait runs out with no failure reported. */
bool course_run(const char *yaml);

/* What the failure was. */
const char *course_failure(void);
