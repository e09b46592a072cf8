/* Which settings differ between the ranks. */
#pragma once

#include "base/text.h"
#include "cli/check/paths/path_check.h"

enum { CENSUS_MAX = 64 * 1024 };

/* This process's version and settings as lines of "name: value", without the key and those that are meant to
 * differ. The caller frees it. NULL if memory ran out. */
char *census_own(void);

/* Adds a line for each that is not the same on all ranks. */
void census_compare(const struct survey *survey, struct text *lines);
