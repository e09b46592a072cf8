/* memcpy(), without the call for the lengths at which the call would be most of the cost. */
#pragma once

#include <string.h>

/* Two moves of `width` bytes, which overlap in the middle. */
static inline void copy_ends(char *to, const char *from, size_t length, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + length - width, from + length - width, width);
}

static inline void copy_bytes(void *to, const void *from, size_t length)
{
    if (length >= 8 && length <= 16)
        copy_ends(to, from, length, 8);
    else if (length > 16 && length <= 32)
        copy_ends(to, from, length, 16);
    else
        memcpy(to, from, length);
}
