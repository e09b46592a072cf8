/* The one table of settings, which drives every reader and printer. It is constant, so any thread may
 * use it. */
#pragma once

#include "config/settings.h"

enum { TABLE_ROWS_MAX = 64, SETTING_NAME_MAX = 64 };

#define VARIABLE_PREFIX "RAILHEAD_"

struct kind;

struct word {
    const char *text;
    int value;
};

struct setting {
    const char *name; /* "key" or "section.key": the path of its field in struct settings */
    size_t offset;
    size_t size;
    const struct kind *kind;
    const char *fallback; /* the default, as a user would write it; NULL for "not set" */
    const char *help;

    int64_t least; /* of a number, or of a text's length */
    int64_t most;
    const struct word *words; /* of a choice; ends with all zeros */
};

/* The rows of one section are neighbours. */
const struct setting *table_first(void);
const struct setting *table_next(const struct setting *setting);
size_t table_index(const struct setting *setting);

#define table_for_each(row) for (const struct setting *(row) = table_first(); row; (row) = table_next(row))

/* These give NULL if there is none. A section is known by its first row. */
const struct setting *table_find(const char *name);
const struct setting *table_find_section(const char *name);
const struct setting *table_find_variable(const char *unprefixed);

/* The setting that was probably meant by an unknown name: one spelt nearly so, or with its section left
 * out, mistaken or put last. Case, and which separator is used, do not count. */
const struct setting *table_nearest(const char *name);

/* The part of the name after its section; all of it if there is no section. */
const char *setting_key(const struct setting *setting);
void setting_section(const struct setting *setting, char section[SETTING_NAME_MAX]);
void setting_variable(const struct setting *setting, char variable[SETTING_NAME_MAX]);

static inline void *setting_field(const struct setting *setting, const struct settings *settings)
{
    return (char *)settings + setting->offset;
}
