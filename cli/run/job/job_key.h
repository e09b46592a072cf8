/* The key that the ranks get, by RAILHEAD_KEY or RAILHEAD_KEY_FILE. */
#pragma once

#include "cli/run/job/plan.h"

/* For the launcher, which exits after a failure. Exports the key or key file that the plan's variables or
 * else the settings give, and otherwise a fresh key. It takes those variables out of the plan, and sets
 * `keys`. */
void job_key_export(struct run_plan *plan, const struct settings *settings);

/* For an agent, whose host may lack the launcher's key file or have another under its name. */
rh_status job_key_provide(const char *keys, rh_error *why);
