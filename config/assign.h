/* These functions turn text into a setting's value, whatever its source. They are only for settings that
 * are being loaded. An error names the location and the setting. */
#pragma once

#include "config/location.h"

enum { ASSIGN_ITEMS_MAX = 100000 };

/* Replaces the value. Blank text counts as not given, and changes nothing. The items of a list are
 * separated by commas or spaces, and may be in brackets. */
rh_status assign(struct settings *settings, const struct setting *setting, const char *text,
                 const struct source_location *location, rh_error *why);

/* These empty a list and add to it, so that each item has a location of its own. */
rh_status assign_empty(struct settings *settings, const struct setting *setting,
                       const struct source_location *location, rh_error *why);
rh_status assign_items(struct settings *settings, const struct setting *setting, const char *text,
                       const struct source_location *location, rh_error *why);

/* Tells whether this text, after a comma, may be one more address of a URI and not an item of its own. */
bool assign_continues_uri(const char *text);
