/* These functions decide which rails are slow. They do no I/O. */
#pragma once

#include "cli/check/paths/path_check.h"

/* Compares each rail with the others through interfaces of the same name, and marks it, with a cause, if it
 * has under half their usual bandwidth or several times their usual latency. */
void slow_rails_mark(struct path_result *paths, size_t count);

bool path_is_first_of_interface(const struct path_result *paths, size_t index);

static inline bool path_is_rail(const struct path_result *path)
{
    return path->measures[MEASURE_CONDITION] <= CONDITION_SLOW;
}

/* Makes the texts in another rank's result safe to print, and returns whether its numbers are in range. */
bool path_result_validate(struct path_result *path, uint64_t leaders);
