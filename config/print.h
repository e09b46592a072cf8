/* Settings as text for people. Any thread may call these. The caller frees the string, which is NULL if
 * memory ran out. */
#pragma once

#include "config/settings.h"

/* YAML that loads again, to the same settings but for the key, which is never shown. `with_origins` adds
 * a comment to each value that was given, saying where. */
char *print_settings(const struct settings *settings, bool with_origins);

/* Every setting with its values, default and meaning, as a Markdown table. */
char *print_reference(void);
