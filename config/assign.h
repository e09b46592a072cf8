/* The one way by which text becomes a setting's value, wherever it comes from. Only for settings that are
 * being loaded. A failure names the origin and the setting. */
#pragma once

#include "config/origin.h"

enum { ASSIGN_ITEMS_MAX = 100000 };

/* Replaces the value. Blank text counts as not given, and changes nothing. The items of a list are
 * separated by commas or spaces, and may be in brackets. */
rh_status assign(struct settings *settings, const struct setting *setting, const char *text,
                 const struct origin *origin, rh_error *why);

/* For a list whose items each have an origin: empties it, and adds to it. */
rh_status assign_nothing(struct settings *settings, const struct setting *setting,
                         const struct origin *origin, rh_error *why);
rh_status assign_items(struct settings *settings, const struct setting *setting, const char *text,
                       const struct origin *origin, rh_error *why);

/* Whether this text, after a comma, may be one more address of a URI and not an item of its own. */
bool assign_continues_uri(const char *text);
