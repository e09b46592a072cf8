/* How alike two names are, for "did you mean". Case does not count, nor which of '.', '_', '-' and ' '
 * separates words. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn one into the other.
 * SIZE_MAX if either is too long to be a name. */
size_t spelling_distance(const char *typed, const char *known);

/* Whether that is few enough to be a slip of the fingers. */
bool spelling_is_close(const char *typed, const char *known);
