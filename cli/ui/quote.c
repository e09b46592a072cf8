#include "cli/ui/quote.h"

#include "base/text.h"
#include "cli/ui/command.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { AFTER_CONTROLS = 0xa0 };

static bool is_printable(uint32_t point)
{
    return point >= ' ' && point <= '~';
}

char *quote_plain(const char *text)
{
    char *quoted = command_allocate(strlen(text) + 1, strlen("\\xNN"));
    char *end = quoted;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        end += sprintf(end, is_printable(*at) ? "%c" : "\\x%02x", *at);
    return quoted;
}

static void print_quoted(const char *bytes, size_t length, bool has_lines)
{
    for (const char *at = bytes, *next = bytes; at < bytes + length;) {
        uint32_t point = text_decode(&next);
        bool is_text = is_printable(point) || (has_lines && (point == '\n' || point == '\t')) ||
                       (point >= AFTER_CONTROLS && point != TEXT_NO_CHARACTER);
        for (; at < next; at++)
            printf(is_text ? "%c" : "\\x%02x", (unsigned char)*at);
    }
}

void quote_lines(const char *bytes, size_t length)
{
    print_quoted(bytes, length, true);
}

void quote_line(const char *text)
{
    print_quoted(text, strlen(text), false);
}
