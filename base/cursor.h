/* Little-endian fields, read and written with bounds checks. A cursor that has run past its end stays failed
 * and reads zeros, so that a parser checks once, after the last field. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    uint8_t *at;
    size_t left;
    bool failed;
};

/* Only the cursor_put functions write through it. Without optimisation, GCC would take the call for a
 * read. */
#if __GNUC__ >= 11
__attribute__((access(none, 1)))
#endif
static inline struct cursor
cursor_over(const void *bytes, size_t length)
{
    return (struct cursor){.at = (uint8_t *)bytes, .left = length};
}

/* Steps over `length` bytes and returns where they are, or NULL. */
static inline uint8_t *cursor_skip(struct cursor *cursor, size_t length)
{
    if (cursor->failed || length > cursor->left) {
        cursor->failed = true;
        return NULL;
    }
    uint8_t *bytes = cursor->at;
    cursor->at += length;
    cursor->left -= length;
    return bytes;
}

static inline void cursor_get_bytes(struct cursor *cursor, void *to, size_t length)
{
    const uint8_t *bytes = cursor_skip(cursor, length);
    if (bytes)
        memcpy(to, bytes, length);
    else
        memset(to, 0, length);
}

static inline void cursor_put_bytes(struct cursor *cursor, const void *from, size_t length)
{
    uint8_t *bytes = cursor_skip(cursor, length);
    if (bytes && length)
        memcpy(bytes, from, length);
}

/* An unsigned number of `width` bytes, from 1 to 8. */
static inline uint64_t cursor_get(struct cursor *cursor, size_t width)
{
    uint64_t value = 0;
    cursor_get_bytes(cursor, &value, width);
    return le64toh(value);
}

static inline void cursor_put(struct cursor *cursor, uint64_t value, size_t width)
{
    value = htole64(value);
    cursor_put_bytes(cursor, &value, width);
}
