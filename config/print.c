#include "config/print.h"

#include "config/keys.h"
#include "config/kind.h"
#include "config/origin.h"

#include <stdlib.h>
#include <string.h>

/* No key can be this, so what is printed does not load with a key that anybody knows. */
#define HIDDEN "<hidden>"

/* ---- Keys within commands and variables ---- */

/* Where the value begins that the text gives to this variable, also by a mistaken "NAME: VALUE" or
 * "NAME = VALUE". Otherwise the text's end. */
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

/* After the variable that holds the job's key, or after a name that ends like one if a long word follows.
 * Otherwise the text's end. */
static size_t find_assigned_key(const char *text)
{
    static const char sign[] = "KEY=";
    size_t own = find_value(text, VARIABLE_PREFIX "KEY");
    for (const char *at = text; (at = strcasestr(at, sign));) {
        at += strlen(sign);
        if (strcspn(at, " ") >= KEY_LENGTH_LEAST)
            return MIN(own, (size_t)(at - text));
    }
    return own;
}

/* A copy that ends where a key begins, since only a shell knows where that would end. `keys` may be NULL. */
static char *without_keys(const char *text, const char *keys)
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
    return text_finish(&copy);
}

static void add_words(const struct setting *row, const struct string_list *words, const char *keys,
                      struct text *out)
{
    struct string_list shown = {0};
    for (size_t i = 0; i < words->count && !out->failed; i++) {
        char *word = without_keys(words->items[i], keys);
        out->failed = !word || row->kind->parse(row, word, &shown, NULL) != RH_OK;
        free(word);
    }
    row->kind->print(row, &shown, out);
    kind_clear(row, &shown);
}

static void add_value(const struct settings *settings, const struct setting *row, struct text *out)
{
    const void *field = setting_field(row, settings);
    if (row->kind->is_verbatim) {
        add_words(row, field, settings->key, out);
    } else if (field == &settings->launch.rsh && settings->launch.rsh) {
        char *command = without_keys(settings->launch.rsh, settings->key);
        out->failed |= !command;
        row->kind->print(row, &command, out);
        free(command);
    } else {
        row->kind->print(row, field, out);
    }
}

/* ---- The tables ---- */

static void add_origin(const struct origin *origin, struct text *out)
{
    if (origin->layer == LAYER_DEFAULT)
        return;
    char source[RH_DIAGNOSIS_MAX];
    text_copy(source, sizeof source, origin->source);
    text_defuse(source);
    text_add(out, "  # from %s", source);
    if (origin->line)
        text_add(out, ":%zu", origin->line);
}

char *print_settings(const struct settings *settings, bool with_origins)
{
    struct text out = {0};
    table_for_each (row) {
        char section[SETTING_NAME_MAX];
        setting_section(row, section);
        if (*section && table_find_section(section) == row)
            text_add(&out, "%s:\n", section);
        text_add(&out, "%s", *section ? "  " : "");
        if (row->kind->print) {
            text_add(&out, "%s: ", setting_key(row));
            add_value(settings, row, &out);
        } else {
            text_add(&out, "# %s is never shown", setting_key(row));
        }
        if (with_origins)
            add_origin(origin_of(settings, row, ORIGIN_WHOLE), &out);
        text_add(&out, "\n");
    }
    return text_finish(&out);
}

char *print_reference(void)
{
    struct text out = {0};
    text_add(&out, "| setting | default | values | meaning |\n|---|---|---|---|\n");
    table_for_each (row) {
        text_add(&out, "| `%s` | ", row->name);
        if (row->fallback)
            text_add(&out, "`%s` ", row->fallback);
        text_add(&out, "| ");
        row->kind->describe(row, &out);
        text_add(&out, " | %s |\n", row->help);
    }
    return text_finish(&out);
}
