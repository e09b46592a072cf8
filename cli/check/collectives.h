/* After the pairs, all ranks check every collective together. */
#pragma once

#include "cli/check/checker.h"

/* Runs each collective at least once at each of three lengths, and goes on until the deadline or a failure.
 */
void collectives_check(struct checker *checker, nanos deadline);
