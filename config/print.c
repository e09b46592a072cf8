#include "config/print.h"

#include "config/files/key_file.h"
#include "config/location.h"
#include "config/types/type.h"

#include <stdlib.h>
#include <string.h>

/* No key can be this, so what is printed does not load with a key that anybody knows. */
#define HIDDEN "<hidden>"

/* ---- Keys within commands and variables ---- */

/* Returns the offset of the value that the text gives to this variable, also by a mistaken "NAME: VALUE"
 * or "NAME = VALUE". Otherwise it returns the text's length. */
static size_t find_value(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at, name));) {
        at += strlen(name);
        at += strspn(at, " ");
        if (*at == '=' || *at == ':')
            return (size_t)(at + 1 - text);
    }
    return strlen(text);
}

/* Returns the offset after the variable that holds the job's key, or after a name that ends in KEY if a
 * long word follows. Otherwise it returns the text's length. */
static size_t find_assigned_key(const char *text)
{
    static const char sign[] = "KEY=";
    size_t own = find_value(text, VARIABLE_PREFIX "KEY");
    for (const char *at = text; (at = strcasestr(at, sign));) {
        at += strlen(sign);
        if (strcspn(at, " ") >= KEY_LENGTH_MIN)
            return MIN(own, (size_t)(at - text));
    }
    return own;
}

/* Prints the text up to where a key begins, since only a shell knows where the key would end. */
static void print_without_keys(const char *text, const char *keys, struct text *out)
{
    size_t length = strlen(text);
    size_t shown = find_assigned_key(text);
    while (keys && *keys) {
        size_t key_length = strcspn(keys, "\n");
        const char *found = memmem(text, length, keys, key_length);
        shown = found ? MIN(shown, (size_t)(found - text)) : shown;
        keys += key_length + (keys[key_length] == '\n');
    }
    struct text copy = {0};
    text_add(&copy, "%.*s%s", (int)shown, text, shown < length ? HIDDEN : "");
    char *string = text_finish(&copy);
    out->failed |= !string;
    type_text.print(NULL, &string, out);
    free(string);
}

static void add_value(const struct settings *settings, const struct setting *row, struct text *out)
{
    const void *field = setting_field(row, settings);
    if (row->type->is_verbatim) {
        const struct string_list *words = field;
        text_add(out, "[");
        for (size_t i = 0; i < words->count; i++) {
            text_add(out, "%s", i ? ", " : "");
            print_without_keys(words->items[i], settings->key, out);
        }
        text_add(out, "]");
    } else if (field == &settings->launch.rsh && settings->launch.rsh) {
        print_without_keys(settings->launch.rsh, settings->key, out);
    } else {
        row->type->print(row, field, out);
    }
}

/* ---- The tables ---- */

static void add_location(const struct source_location *location, struct text *out)
{
    if (location->layer == LAYER_DEFAULT)
        return;
    char source[RH_DIAGNOSIS_MAX];
    text_copy(source, sizeof source, location->source);
    text_sanitize(source);
    text_add(out, "  # from %s", source);
    if (location->line)
        text_add(out, ":%zu", location->line);
}

char *print_settings(const struct settings *settings, bool with_locations)
{
    struct text out = {0};
    setting_for_each (row) {
        char section[SETTING_NAME_MAX];
        setting_section(row, section);
        if (*section && setting_find_section(section) == row)
            text_add(&out, "%s:\n", section);
        text_add(&out, "%s", *section ? "  " : "");
        if (row->type->print) {
            text_add(&out, "%s: ", setting_key(row));
            add_value(settings, row, &out);
        } else {
            text_add(&out, "# %s is never shown", setting_key(row));
        }
        if (with_locations)
            add_location(location_get(settings, row, LOCATION_WHOLE), &out);
        text_add(&out, "\n");
    }
    return text_finish(&out);
}

char *print_reference(void)
{
    struct text out = {0};
    text_add(&out, "| setting | default | values | meaning |\n|---|---|---|---|\n");
    setting_for_each (row) {
        text_add(&out, "| `%s` | ", row->name);
        if (row->default_text)
            text_add(&out, "`%s` ", row->default_text);
        text_add(&out, "| ");
        type_describe(row, &out);
        text_add(&out, " | %s |\n", row->help);
    }
    return text_finish(&out);
}
