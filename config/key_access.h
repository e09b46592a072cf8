/* Who else can get at a key file. Any thread may call these. */
#pragma once

#include "base/log.h"

#include <railhead.h>
#include <sys/stat.h>

/* RH_BAD_CONFIG if another user could have chosen the key. `file` is the status of what was read. */
rh_status keys_check_writers(const char *path, const struct stat *file, rh_error *why);

void keys_warn_if_exposed(const char *path, const struct logger *log);
