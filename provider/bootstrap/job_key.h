/* Processes that have no key, but that one launcher started, can agree on one. They join the launcher's
 * job briefly, and rank 0 sends them a random key. Any thread may call these functions. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

/* Tells whether the launcher lets a job agree on a key. */
bool job_key_has_launcher(void);

/* The first call waits for that of every other rank, up to timeouts.start, and later ones give its outcome.
 * The key lasts as long as the process. A failure is RH_DENIED. */
rh_status job_key_agree(const char **key, rh_error *why);
