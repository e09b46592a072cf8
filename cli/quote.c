#include "cli/quote.h"

#include <stdint.h>
#include <stdio.h>

enum { REPLACEMENT = 0xfffd, SURROGATES = 0xd800, LOW_SURROGATES = 0xdc00, PLANE = 0x10000, LAST = 0x10ffff };

static bool is_printable(uint32_t point)
{
    return point >= ' ' && point <= '~';
}

void quote_plain(struct text *to, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        text_add(to, is_printable(*at) ? "%c" : "\\x%02x", *at);
}

/* Moves past one code point, or past one byte that begins none. */
static uint32_t decode(const unsigned char **text)
{
    static const uint32_t least[] = {0, 0x80, 0x800, PLANE};
    const unsigned char *at = (*text)++;
    if (*at < 0x80)
        return *at;
    unsigned more = *at >= 0xf0 ? 3 : *at >= 0xe0 ? 2 : 1;
    uint32_t point = *at & (0x3fU >> more);
    for (unsigned i = 1; i <= more; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return REPLACEMENT;
        point = point << 6 | (at[i] & 0x3fU);
    }
    if (*at < 0xc0 || *at >= 0xf8 || point < least[more] || point > LAST || (point & ~0x7ffU) == SURROGATES)
        return REPLACEMENT;
    *text += more;
    return point;
}

void quote_json(const char *before, const char *text)
{
    printf("%s\"", before);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        uint32_t point = decode(&at);
        if (point == '"' || point == '\\')
            printf("\\%c", point);
        else if (is_printable(point))
            putchar((int)point);
        else if (point < PLANE)
            printf("\\u%04x", point);
        else
            printf("\\u%04x\\u%04x", SURROGATES + ((point - PLANE) >> 10), LOW_SURROGATES + (point & 0x3ff));
    }
    putchar('"');
}
