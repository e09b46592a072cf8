/* Settings from RAILHEAD_* variables. No other thread may change the environment meanwhile. */
#pragma once

#include "config/table.h"

#define CONFIG_VARIABLE VARIABLE_PREFIX "CONFIG"

/* A variable that is nearly a setting's is a mistake. Any other is passed over, since launchers, scripts
 * and container systems make names with this prefix too. */
rh_status environment_read(struct settings *settings, rh_error *why);

/* Whether an entry of `environ` has the prefix and is passed over. */
bool environment_ignores(const char *entry);
