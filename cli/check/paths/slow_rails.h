/* Decides which rails are slow. It does no I/O. */
#pragma once

#include "cli/check/paths/path_check.h"

/* Compares each rail with the others through interfaces of the same name, and marks it, with a cause, if it
 * has under half their usual bandwidth or several times their usual latency. */
void judge_rails(struct finding *findings, size_t count);

/* Whether it is the first rail through an interface of its name. */
bool finding_opens_interface(const struct finding *findings, size_t index);

static inline bool finding_is_rail(const struct finding *finding)
{
    return finding->measures[MEASURE_CONDITION] <= CONDITION_SLOW;
}

/* For one that another rank sent: makes its texts fit to print, and says whether its numbers are in range. */
bool finding_vet(struct finding *finding, uint64_t delegates);
