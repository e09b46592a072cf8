#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(struct text *text, size_t more)
{
    if (text->length + more <= text->capacity)
        return true;
    size_t capacity = 2 * (text->length + more);
    char *data = realloc(text->data, capacity);
    if (!data)
        return false;
    text->data = data;
    text->capacity = capacity;
    return true;
}

void text_add(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0 || !make_room(text, (size_t)length + 1)) {
        text->failed = true;
        return;
    }
    va_start(arguments, format);
    vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->length += (size_t)length;
}

void text_add_bytes(struct text *text, const void *bytes, size_t length)
{
    if (!make_room(text, length + 1)) {
        text->failed = true;
        return;
    }
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_add_escaped(struct text *text, const char *string)
{
    for (size_t plain; *string; string += plain + (string[plain] != '\0')) {
        plain = strcspn(string, "\"\\\n");
        text_add_bytes(text, string, plain);
        if (string[plain])
            text_add(text, "\\%c", string[plain] == '\n' ? 'n' : string[plain]);
    }
}

char *text_finish(struct text *text)
{
    struct text done = *text;
    *text = (struct text){0};
    if (done.failed) {
        free(done.data);
        return NULL;
    }
    return done.data ? done.data : strdup("");
}

void text_copy(char *to, size_t capacity, const char *from)
{
    size_t length = 0;
    for (; length < capacity - 1 && from[length]; length++)
        to[length] = from[length];
    to[length] = '\0';
}

uint32_t text_decode(const char **text)
{
    enum { SURROGATES = 0xd800, LAST = 0x10ffff };
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)(*text)++;
    if (*at < 0x80)
        return *at;
    unsigned more = *at >= 0xf0 ? 3 : *at >= 0xe0 ? 2 : 1;
    uint32_t point = *at & (0x3fU >> more);
    for (unsigned i = 1; i <= more; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return TEXT_NO_CHARACTER;
        point = point << 6 | (at[i] & 0x3fU);
    }
    if (*at < 0xc0 || *at >= 0xf8 || point < least[more] || point > LAST || (point & ~0x7ffU) == SURROGATES)
        return TEXT_NO_CHARACTER;
    *text += more;
    return point;
}

static void sanitize(char *string, char spared)
{
    for (const char *next = string; *string; string += next - string) {
        uint32_t point = text_decode(&next);
        bool control = point < ' ' || (point >= 0x7f && point < 0xa0);
        if ((control && *string != spared) || point == TEXT_NO_CHARACTER)
            memset(string, '?', (size_t)(next - string));
    }
}

void text_sanitize(char *string)
{
    sanitize(string, '\0');
}

void text_sanitize_lines(char *string)
{
    sanitize(string, '\n');
}

static int lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool text_same_word(const char *one, const char *other)
{
    for (; lower(*one) == lower(*other); one++, other++)
        if (!*one)
            return true;
    return false;
}
