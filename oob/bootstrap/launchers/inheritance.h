/* Where this process's variables came from, which shows how launchers are nested. No other thread may change
 * the environment meanwhile. A list of names ends with NULL. */
#pragma once

#include <stdbool.h>

/* Called by `railhead run` as it starts a rank: leaves a note in the environment of what is set now. False,
 * with errno set, on failure. */
bool inheritance_note(void);

bool inheritance_is_noted(void);

/* Whether the note has all those of these variables that are set, with the values that they have now. */
bool inheritance_has_noted(const char *const *names);

/* Whether some ancestor was started with all of `earlier` as they are now, but not with all of `later`. An
 * ancestor that /proc does not show proves nothing. */
bool inheritance_has_order(const char *const *earlier, const char *const *later);
