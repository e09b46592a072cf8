/* Changing one word, atomically against every process that has it mapped. */
#pragma once

#include "dataplane/core/layout.h"

/* The word has `width` bytes, and is aligned. Returns what it held. */
uint64_t atomic_update(void *word, unsigned width, rh_atomic_kind kind, uint64_t operand, uint64_t expected);

/* Stores that in the caller's variable, which has 4, 8 or no bytes. */
void atomic_store_fetched(const struct layout *variable, uint64_t value);
