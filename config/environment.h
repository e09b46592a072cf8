/* These functions read the RAILHEAD_* variables. No other thread may change the environment meanwhile. */
#pragma once

#include "config/settings.h"

/* A variable that is nearly a setting, or that asks for security, is an error. Any other that is no setting
 * is ignored, since scripts also make names with this prefix. */
rh_status environment_read(struct settings *settings, rh_error *why);

/* Warns of each variable that environment_read() ignores, unless Railhead or Kubernetes defines it. */
void environment_warn(const struct logger *log);
