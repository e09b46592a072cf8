/* This says where a server's state file lies. */
#pragma once

#include "config/settings.h"

/* Makes the folder of a default path. `port` is 0 for any, and `index` then tells such servers apart. The
 * caller frees `*path`, which is NULL after a failure. */
rh_status state_path(const struct settings *settings, int port, int index, char **path, rh_error *why);
