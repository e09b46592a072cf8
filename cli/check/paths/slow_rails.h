/* Decides which rails are slow. It does no I/O. */
#pragma once

#include "cli/check/paths/path_check.h"

/* Compares each rail with the others through interfaces of the same name, and marks it, with a cause, if it
 * has under half their usual bandwidth or several times their usual latency. */
void slow_rails_mark(struct path_result *paths, size_t count);

/* Whether it is the first rail through an interface of its name. */
bool path_is_first_of_interface(const struct path_result *paths, size_t index);

static inline bool path_is_rail(const struct path_result *path)
{
    return path->measures[MEASURE_CONDITION] <= CONDITION_SLOW;
}

/* For one that another rank sent: makes its texts fit to print, and says whether its numbers are in range. */
bool path_result_validate(struct path_result *path, uint64_t leaders);
