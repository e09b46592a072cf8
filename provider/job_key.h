/* A key for the endpoints of processes that were given none, but that one launcher started. They join the
 * launcher's job for a moment, and rank 0 sends them a random key over it. Any thread may call this. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

/* Whether the launcher is one by which a job can agree on a key. */
bool job_key_has_launcher(void);

/* The first call waits for that of every other rank, up to timeouts.start, and later ones give its outcome.
 * The key lasts as long as the process. A failure is RH_DENIED. */
rh_status job_key_agree(const char **key, rh_error *why);
