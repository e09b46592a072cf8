/* A delegate's measurements. It adds what it finds to the survey, a partner that fails it too. */
#pragma once

#include "cli/check/paths/path_check.h"
#include "cli/ui/progress.h"

/* Begins to connect to every other delegate, and gives the paths time to come up or prove dead. */
struct measurement *measurement_open(struct path_check *check, struct progress *progress);

/* Both partners call it. Each in turn measures every rail towards the other. */
void measurement_run(struct measurement *measurement, int partner);

void measurement_close(struct measurement *measurement);
