/* The variables by which the ranks find their job. The launcher sets them in its own environment, from which
 * the agents get them. Each function exits after a failure. */
#pragma once

#include "config/settings.h"

void membership_export(const char *name, const char *value);

/* A fresh key. A launcher that is itself a rank also forgets its own place, which is not the new job's. */
void membership_renew(void);

/* The job's name, its size and its file of settings. `job` and `file` may be NULL. */
void membership_describe(const char *job, int size, const char *file);
