/* Stored bytes, each under a name, in baseline/KIND.wire. A test makes the same bytes with today's code, and
 * then decodes the stored ones. A specimen that is not stored yet passes, until `./dev baseline` adds it. */
#pragma once

#include "base/compiler.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* With the variable RENEW set, nothing is loaded, and the file is written anew. */
void specimens_open(const char *kind);

/* Fails unless these bytes are the stored ones, which it returns. */
const uint8_t *specimen(const void *bytes, size_t length, const char *name_format, ...) PRINTF_LIKE(3, 4);

/* For a number that appears on the wire. */
#define SPECIMEN_OF(constant) specimen(&(uint8_t){constant}, 1, #constant)

/* The last test of each program. */
void no_stored_specimen_is_left_out(void **state);
