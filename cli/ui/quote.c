#include "cli/ui/quote.h"

#include <stdint.h>
#include <stdio.h>

enum { AFTER_CONTROLS = 0xa0, SURROGATES = 0xd800, LOW_SURROGATES = 0xdc00, PLANE = 0x10000 };

static bool is_printable(uint32_t point)
{
    return point >= ' ' && point <= '~';
}

void quote_plain(struct text *to, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        text_add(to, is_printable(*at) ? "%c" : "\\x%02x", *at);
}

void quote_lines(const char *bytes, size_t length)
{
    for (const char *at = bytes, *next = bytes; at < bytes + length;) {
        uint32_t point = text_decode(&next);
        bool is_text = is_printable(point) || point == '\n' || point == '\t' ||
                       (point >= AFTER_CONTROLS && point != TEXT_NO_CHARACTER);
        for (; at < next; at++)
            printf(is_text ? "%c" : "\\x%02x", (unsigned char)*at);
    }
}

void quote_json(const char *before, const char *text)
{
    printf("%s\"", before);
    for (const char *at = text; *at;) {
        uint32_t point = text_decode(&at);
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
