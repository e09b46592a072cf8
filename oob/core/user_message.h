/* A control message of the application's, as it travels: its tag, then its bytes. Any thread may make one and
 * pass it on whole. */
#pragma once

#include "base/cursor.h"
#include "oob/core/blob.h"

enum { PARCEL_HEADER = 8, PARCEL_MAX = 16 * 1024 * 1024 };

/* NULL if memory ran out. */
static inline struct blob *parcel_new(uint64_t tag, size_t length)
{
    struct blob *parcel = blob_new(PARCEL_HEADER + length);
    struct cursor cursor = cursor_over(parcel ? parcel->bytes : NULL, PARCEL_HEADER);
    if (parcel)
        cursor_put(&cursor, tag, PARCEL_HEADER);
    return parcel;
}

static inline uint64_t parcel_tag(const struct blob *parcel)
{
    struct cursor cursor = cursor_over(parcel->bytes, PARCEL_HEADER);
    return cursor_get(&cursor, PARCEL_HEADER);
}

static inline uint8_t *parcel_data(struct blob *parcel)
{
    return parcel->bytes + PARCEL_HEADER;
}

static inline size_t parcel_length(const struct blob *parcel)
{
    return parcel->length - PARCEL_HEADER;
}
