/* Binding divides the cores that this process may use among the ranks of its host. */
#pragma once

#include <stdbool.h>

/* Confines the calling process to part `index` of `count`. On failure it returns false and sets errno. */
bool binding_take_part(int index, int count);
