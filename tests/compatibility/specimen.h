/* A specimen is a string of bytes, stored under a name in baseline/KIND.wire. A test makes the same bytes
 * with today's code, and then decodes the stored ones. A specimen that is not stored yet passes, until `./dev
 * baseline` adds it. A name is never that of an identifier in the source, so that renaming one breaks
 * nothing. */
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

/* Pins one-byte numbers that appear on the wire. Each is known by its place in the list, so add to the end.
 */
#define SPECIMEN_NUMBERS(label, ...)                                                                         \
    specimen_numbers(label, (const uint8_t[]){__VA_ARGS__}, sizeof(const uint8_t[]){__VA_ARGS__})
void specimen_numbers(const char *label, const uint8_t *numbers, size_t length);

/* Each program runs this test last. */
void no_stored_specimen_is_left_out(void **state);
