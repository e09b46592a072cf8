/* The report of a finished path check is either tables or one line of JSON. */
#pragma once

#include "cli/check/paths/path_check.h"

/* Returns whether every host reaches every other. */
bool report_print(struct path_check *check, bool json);
