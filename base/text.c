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

void text_defuse(char *string)
{
    for (; *string; string++)
        if ((unsigned char)*string < ' ' || *string == '\x7f')
            *string = '?';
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
