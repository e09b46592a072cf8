#include "config/paths.h"

#include "base/error.h"
#include "config/files/file.h"
#include "config/location.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_START "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"

enum { NAME_SIZE = 256, USER_ENTRY_SIZE = 4096 };

struct expansion {
    const char *rest;
    const char *beside; /* A relative path starts at this file's folder, or with NULL at the working one. */
    bool reads_variables;
    bool used_variables;
    struct text done;
};

static rh_status add_variable(struct expansion *expansion, const char *name, rh_error *why)
{
    const char *value = secure_getenv(name);
    if (!value || !*value)
        return error_set(why, RH_BAD_CONFIG, "the variable %s is %s; set it, or write the path in full", name,
                         value ? "empty" : "not set");
    text_add(&expansion->done, "%s", value);
    return RH_OK;
}

/* As in a shell, "~name" stays as it is if there is no such user. */
static rh_status expand_home(struct expansion *expansion, rh_error *why)
{
    size_t length = strcspn(expansion->rest, "/");
    if (length == 1) {
        expansion->rest++;
        return add_variable(expansion, "HOME", why);
    }
    char name[NAME_SIZE];
    char strings[USER_ENTRY_SIZE];
    struct passwd entry;
    struct passwd *user = NULL;
    text_copy(name, MIN(length, sizeof name), expansion->rest + 1);
    if (getpwnam_r(name, &entry, strings, sizeof strings, &user) == 0 && user) {
        text_add(&expansion->done, "%s", user->pw_dir);
        expansion->rest += length;
    }
    return RH_OK;
}

static rh_status expand_variable(struct expansion *expansion, rh_error *why)
{
    bool has_braces = expansion->rest[1] == '{';
    const char *start = expansion->rest + 1 + has_braces;
    size_t length = strspn(start, NAME_START "0123456789");
    if (has_braces && (!length || start[length] != '}'))
        return error_set(why, RH_BAD_CONFIG, "only a variable's name may follow \"${\"; write ${NAME}");
    char name[NAME_SIZE];
    text_copy(name, MIN(length + 1, sizeof name), start);
    if (!expansion->reads_variables)
        return error_set(why, RH_BAD_CONFIG,
                         "RH_NO_ENVIRONMENT forbids reading the variable %s; write the path in full", name);
    rh_status status = add_variable(expansion, name, why);
    if (status != RH_OK)
        return status;
    expansion->rest = start + length + has_braces;
    expansion->used_variables = true;
    return RH_OK;
}

/* Tells whether a file or folder really has the name in which the next "$" stands. */
static bool exists_as_written(const struct expansion *expansion)
{
    struct text text = {0};
    text_add(&text, "%s%.*s", expansion->done.length ? expansion->done.data : "",
             (int)strcspn(expansion->rest, "/"), expansion->rest);
    char *path = text_finish(&text);
    char *absolute = NULL;
    bool exists = path && file_resolve(path, expansion->beside, &absolute, NULL) == RH_OK &&
                  access(absolute, F_OK) == 0;
    free(absolute);
    free(path);
    return exists;
}

static rh_status expand_next(struct expansion *expansion, rh_error *why)
{
    const char *at = expansion->rest;
    if (at[0] == '$' && at[1] && strchr("{" NAME_START, at[1])) {
        rh_status status = expand_variable(expansion, why);
        if (status == RH_OK || !exists_as_written(expansion))
            return status;
    }
    size_t length = at[0] == '$' ? 1 : strcspn(at, "$");
    text_add(&expansion->done, "%.*s", (int)length, at);
    expansion->rest += length + (at[0] == '$' && at[1] == '$');
    return RH_OK;
}

/* Outside YAML, a shell or a program has usually made the path, and a "$" in it is part of a name. One that
 * begins with "~" or "$" has plainly not been expanded yet. */
static rh_status expand(struct expansion *expansion, bool is_yaml, char **expanded, rh_error *why)
{
    char first = *expansion->rest;
    bool is_final = !is_yaml && first != '~' && first != '$';
    rh_status status = first == '~' ? expand_home(expansion, why) : RH_OK;
    while (!is_final && status == RH_OK && *expansion->rest)
        status = expand_next(expansion, why);
    text_add(&expansion->done, "%s", expansion->rest);
    *expanded = text_finish(&expansion->done);
    if (status == RH_OK)
        return *expanded ? RH_OK : error_no_memory(why);
    free(*expanded);
    *expanded = NULL;
    return status;
}

rh_status path_expand(const char *path, char **expanded, rh_error *why)
{
    return expand(&(struct expansion){.rest = path, .reads_variables = true}, false, expanded, why);
}

rh_status path_resolve(struct settings *settings, const struct setting *setting, bool reads_variables,
                       rh_error *why)
{
    char **field = setting_field(setting, settings);
    if (!*field)
        return RH_OK;
    struct source_location location = *location_get(settings, setting, LOCATION_WHOLE);
    struct expansion expansion = {.rest = *field,
                                  .beside = location.layer == LAYER_FILE ? location.source : NULL,
                                  .reads_variables = reads_variables};
    char *expanded;
    char *absolute = NULL;
    rh_status status = expand(&expansion, location.line != 0, &expanded, why);
    type_clear(setting, field);
    if (status == RH_OK)
        status = file_resolve(expanded, expansion.beside, &absolute, why);
    if (status == RH_OK)
        status = setting->type->parse(setting, absolute, field, why);
    free(expanded);
    free(absolute);
    if (status != RH_OK || !expansion.used_variables)
        return location_prefix(&location, setting, status, why);
    location.used_variables = true;
    return location_set(settings, setting, LOCATION_WHOLE, &location) ? RH_OK : error_no_memory(why);
}
