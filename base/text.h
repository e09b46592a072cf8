/* Text that grows as it is written. All zeros is empty. A failed allocation is remembered, so that a writer
 * checks once, at the end. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>

struct text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

void text_add(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_add_bytes(struct text *text, const void *bytes, size_t length);

/* Adds a sanitized string as it stands between quotes, in JSON or in a label of a metric. */
void text_add_escaped(struct text *text, const char *string);

/* Hands the string to the caller, who frees it, and leaves the text empty. NULL if memory ran out. */
char *text_finish(struct text *text);

/* Copies as much of a string as fits, and always ends it. */
void text_copy(char *to, size_t capacity, const char *from);

enum { TEXT_NO_CHARACTER = 0xfffd };

/* Moves past one character of UTF-8 and returns it, or past one byte that begins none. */
uint32_t text_decode(const char **text);

/* Replaces control characters, and bytes that are not UTF-8, with '?', in place. The second spares
 * newlines. */
void text_sanitize(char *string);
void text_sanitize_lines(char *string);

/* Whether two strings differ at most in the case of ASCII letters. Unlike strcasecmp(), it is the same in
 * every locale. */
bool text_same_word(const char *one, const char *other);
