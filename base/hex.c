#include "base/hex.h"

#include <string.h>

static const char digits[] = "0123456789abcdef";
enum { DIGIT_COUNT = sizeof digits - 1 };

void hex_encode(const void *bytes, size_t length, char *text)
{
    for (const unsigned char *byte = bytes; length--; byte++) {
        *text++ = digits[*byte >> 4];
        *text++ = digits[*byte & 15];
    }
    *text = '\0';
}

size_t hex_decode(const char *text, void *bytes, size_t capacity)
{
    size_t length = 0;
    for (; length < capacity; text += 2) {
        const char *high = memchr(digits, text[0], DIGIT_COUNT);
        const char *low = high ? memchr(digits, text[1], DIGIT_COUNT) : NULL;
        if (!low)
            break;
        ((unsigned char *)bytes)[length++] = (unsigned char)((high - digits) << 4 | (low - digits));
    }
    return length;
}
