/* These functions show a job's status on standard output. */
#pragma once

#include "cli/status/diagnosis.h"

/* Unless `all` is set, long tables are cut to what matters most. */
void print_tables(const struct diagnosis *diagnosis, bool all);

void print_status_json(const struct diagnosis *diagnosis);
