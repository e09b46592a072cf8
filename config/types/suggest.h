/* These functions compare names, for "did you mean". They ignore case, and which of '.', '_', '-' and ' '
 * separates words. Any thread may call them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns the edit distance, in insertions, deletions, replacements and swaps of neighbours. Returns
 * SIZE_MAX if either string is too long to be a name. */
size_t suggest_distance(const char *typed, const char *known);

/* Tells whether the distance is small enough to be a typing error. */
bool suggest_is_close(const char *typed, const char *known);
