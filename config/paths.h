/* A path setting holds its text as it was written until every source has been read. These functions then
 * expand it and make it absolute, so a value that was overridden needs none of its variables. */
#pragma once

#include "config/table.h"

/* With `reads_variables` false, a path that needs a variable other than by "~" is RH_BAD_CONFIG. After a
 * failure the setting is unset. */
rh_status path_resolve(struct settings *settings, const struct setting *setting, bool reads_variables,
                       rh_error *why);

/* Expands a path that did not come from YAML, as path_resolve() would. The caller frees `*expanded`. */
rh_status path_expand(const char *path, char **expanded, rh_error *why);
