#include "cli/ui/json_output.h"

#include "base/text.h"
#include "cli/ui/command.h"

#include <string.h>

json_t *json_from_text(const char *text)
{
    static const char replacement[] = "\xef\xbf\xbd";
    char *valid = command_allocate(strlen(text) + 1, strlen(replacement));
    char *end = valid;
    for (const char *next = text; *text; text = next)
        end = text_decode(&next) == TEXT_NO_CHARACTER ? stpcpy(end, replacement)
                                                      : mempcpy(end, text, (size_t)(next - text));
    json_t *string = command_require_memory(json_string(valid));
    free(valid);
    return string;
}

json_t *json_from_double(double value, int decimals)
{
    char text[64];
    snprintf(text, sizeof text, "%.*f", decimals, value);
    return command_require_memory(json_real(strtod(text, NULL)));
}

void json_append(json_t *array, json_t *item)
{
    command_require_memory(json_array_append_new(array, item) == 0 ? array : NULL);
}

void json_extend(json_t *object, json_t *more)
{
    command_require_memory(json_object_update(object, more) == 0 ? object : NULL);
    json_decref(more);
}

/* With 15 digits a rounded number prints as it was rounded. Jansson leaves DEL, a control character, as it
 * is. */
void json_print_line(json_t *value)
{
    char *line = command_require_memory(json_dumps(value, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)));
    for (const char *at = line; *at; at++)
        printf(*at == '\x7f' ? "\\u%04X" : "%c", *at);
    putchar('\n');
    free(line);
    json_decref(value);
}
