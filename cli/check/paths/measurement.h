/* A leader measures its rails to the other leaders, and adds the results and failures to the path check. */
#pragma once

#include "cli/check/paths/path_check.h"
#include "cli/ui/progress.h"

/* Begins to connect to every other leader, and gives the paths time to come up or prove dead. */
struct measurement *measurement_open(struct path_check *check, struct progress *progress);

/* Both partners call this. Each in turn measures every rail towards the other. */
void measurement_run(struct measurement *measurement, int partner);

void measurement_close(struct measurement *measurement);
