/* These functions find the settings that differ between the ranks. */
#pragma once

#include "base/text.h"
#include "cli/check/paths/path_check.h"

enum { SETTINGS_TEXT_MAX = 64 * 1024 };

/* Returns this process's version and settings as lines of "name: value", without the key and those that are
 * meant to differ. The caller frees the text, which is NULL if memory ran out. */
char *settings_diff_own(void);

/* Adds a line for each setting that is not the same on all ranks. */
void settings_diff_compare(const struct path_check *check, struct text *lines);
