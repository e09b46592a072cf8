/* The files that settings come from. Any thread may call these; the caller frees what they give. */
#pragma once

#include <railhead.h>
#include <sys/stat.h>

/* Reads all of a file or pipe, and ends it with a zero byte that `length` does not count. One that cannot
 * be read, or is longer than `limit`, is RH_BAD_CONFIG. */
rh_status file_read(const char *path, size_t limit, char **bytes, size_t *length, rh_error *why);

/* The same, with the status of the very file that was read, unless `file` is NULL. */
rh_status file_read_with_status(const char *path, size_t limit, char **bytes, size_t *length,
                                struct stat *file, rh_error *why);

/* Makes a path absolute. It starts at the folder of the file `beside`, or with NULL at the working
 * directory. "~/" is the home directory. */
rh_status file_resolve(const char *path, const char *beside, char **absolute, rh_error *why);
