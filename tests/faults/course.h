/* The life of a job of two contexts in this process: start, every kind of traffic, and finalize. */
#pragma once

#include <stdbool.h>

/* True if every step succeeded, and false if one reported a failure; either way both contexts are gone. It
 * ends the process if data is wrong, or if a wait runs out with no failure reported. */
bool course_run(const char *yaml);

/* What the failure was. */
const char *course_failure(void);
