/* One table of settings drives every reader and printer. It is constant, so any thread may use it. */
#pragma once

#include "config/types/type.h"

enum { SETTINGS_MAX = 96, SETTING_NAME_MAX = 64 };

/* The rows of one section are neighbours. */
const struct setting *setting_first(void);
const struct setting *setting_next(const struct setting *setting);
size_t setting_index(const struct setting *setting);

#define setting_for_each(row)                                                                                \
    for (const struct setting *(row) = setting_first(); row; (row) = setting_next(row))

/* These give NULL if there is none. A section is known by its first row. */
const struct setting *setting_find(const char *name);
const struct setting *setting_find_section(const char *name);
const struct setting *setting_find_variable(const char *unprefixed);

/* Returns the setting that an unknown name probably meant: one with nearly that spelling, or whose section
 * was left out, mistaken or put last. */
const struct setting *setting_suggest(const char *name);

/* Returns the part of the name after its section, or all of it if there is no section. */
const char *setting_key(const struct setting *setting);
void setting_section(const struct setting *setting, char section[SETTING_NAME_MAX]);
void setting_variable(const struct setting *setting, char variable[SETTING_NAME_MAX]);

static inline void *setting_field(const struct setting *setting, const struct settings *settings)
{
    return (char *)settings + setting->offset;
}
