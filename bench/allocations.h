/* Counts the calls that a program, and the libraries that are linked into it statically, make to the
 * allocator. */
#pragma once

#include <stdint.h>

uint64_t allocations_so_far(void);
