/* The ranks find their job by environment variables. The launcher sets them in its own environment, from
 * which the agents get them. The functions that return nothing exit after a failure. */
#pragma once

#include "config/settings.h"

void job_env_export(const char *name, const char *value);

/* On failure it returns false and sets errno. */
bool job_env_export_number(const char *name, int value);

/* The value is the prefix, and then up to 32 random bytes in hexadecimal. */
void job_env_export_random(const char *name, const char *prefix, size_t count);

/* The value is the path of a file in this process's memory. On failure it returns false and sets errno. */
bool job_env_export_copy(const char *name, const void *bytes, size_t length);

/* A launcher that is itself a rank forgets its own job, rank and key, which are not the new job's. */
void job_env_reset(void);

/* Exports the job's name, its size and its file of settings. `job` and `file` may be NULL. */
void job_env_describe(const char *job, int size, const char *file);

/* Exports each path in which a variable was expanded, since other hosts may lack that variable. */
void job_env_export_paths(const struct settings *settings);
