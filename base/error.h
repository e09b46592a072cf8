/* Filling in an rh_error. Every function accepts a NULL error, and those that set one return its status, so
 * that a failure is one line: `return error_set(why, RH_INVALID, "...")`. */
#pragma once

#include "base/compiler.h"

#include <railhead.h>

rh_status error_set(rh_error *why, rh_status status, const char *format, ...) PRINTF_LIKE(3, 4) COLD;

/* RH_SYSTEM (or RH_NO_MEMORY), with the text for `number` after a colon. */
rh_status error_set_errno(rh_error *why, int number, const char *format, ...) PRINTF_LIKE(3, 4) COLD;

rh_status error_no_memory(rh_error *why) COLD;

/* Adds to the message; what does not fit is cut. */
void error_append(rh_error *why, const char *format, ...) PRINTF_LIKE(2, 3);

rh_status error_clear(rh_error *why);

/* The text for an errno value. Unlike strerror(), safe on any thread. */
const char *errno_text(int number);
