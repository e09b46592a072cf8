/* The ranks get the job's key through RAILHEAD_KEY or RAILHEAD_KEY_FILE. */
#pragma once

#include "cli/run/job/plan.h"

/* Exports the key or key file that the plan's variables or the settings give, or else a fresh key. It removes
 * those variables from the plan, and sets `keys`. The launcher calls it, and exits if it fails. */
void job_key_export(struct run_plan *plan, const struct settings *settings);

/* An agent calls this, since its host may lack the launcher's key file or have another under that name. */
rh_status job_key_provide(const char *keys, rh_error *why);

/* Exits as job_key_export() would if a key among the ranks' variables is refused. It removes those keys. */
void job_key_check(struct words *variables);
