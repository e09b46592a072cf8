/* These functions print settings for people. Any thread may call them. The caller frees the string, which
 * is NULL if memory ran out. */
#pragma once

#include "config/settings.h"

/* Returns YAML that loads to the same settings, except for the key, which is never shown. `with_locations`
 * adds a comment that says where each value was given. */
char *print_settings(const struct settings *settings, bool with_locations);

/* Returns a Markdown table of every setting with its values, default and meaning. */
char *print_reference(void);
