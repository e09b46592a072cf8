#include "specimen.h"

#include "base/hex.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SPECIMENS_MAX = 2048, BYTES_MAX = 511 };

static struct stored {
    char name[128];
    uint8_t bytes[BYTES_MAX];
    size_t length;
    bool seen;
} stored[SPECIMENS_MAX];
static size_t count;
static FILE *renewed;

void specimens_open(const char *kind)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, STORED "/baseline/%s.wire", kind);
    FILE *file = fopen(path, getenv("RENEW") ? "we" : "re");
    if (!file) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    if (getenv("RENEW")) {
        renewed = file;
        return;
    }
    char digits[2 * BYTES_MAX + 2];
    for (; count < SPECIMENS_MAX && fscanf(file, "%127s %1023s", stored[count].name, digits) == 2; count++)
        stored[count].length = hex_decode(digits, stored[count].bytes, BYTES_MAX);
    fclose(file);
}

const uint8_t *specimen(const void *bytes, size_t length, const char *name_format, ...)
{
    char name[sizeof stored->name];
    va_list arguments;
    va_start(arguments, name_format);
    vsnprintf(name, sizeof name, name_format, arguments);
    va_end(arguments);
    char digits[2 * BYTES_MAX + 1];
    assert_in_range(length, 0, BYTES_MAX);
    hex_encode(bytes, length, digits);
    if (renewed)
        fprintf(renewed, "%s %s\n", name, length ? digits : "-");

    for (struct stored *one = stored; one < stored + count; one++) {
        if (strcmp(one->name, name) != 0)
            continue;
        one->seen = true;
        if (one->length != length || memcmp(one->bytes, bytes, length) != 0)
            fail_msg("%s has changed to %s; see docs/compatibility.md", name, digits);
        return one->bytes;
    }
    return bytes;
}

void specimen_numbers(const char *label, const uint8_t *numbers, size_t length)
{
    for (size_t i = 0; i < length; i++)
        specimen(&numbers[i], 1, "%s.%zu", label, i + 1);
}

void no_stored_specimen_is_left_out(void **state)
{
    (void)state;
    assert_true(renewed ? fclose(renewed) == 0 : count > 0);
    for (size_t i = 0; i < count; i++)
        if (!stored[i].seen)
            fail_msg("%s is gone; see docs/compatibility.md", stored[i].name);
}
