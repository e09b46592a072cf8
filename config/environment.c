#include "config/environment.h"

#include "base/error.h"
#include "base/text.h"
#include "config/assign.h"
#include "config/spelling.h"

#include <string.h>
#include <unistd.h>

enum { PREFIX_LENGTH = sizeof VARIABLE_PREFIX - 1, NAME_MAX_LENGTH = 2 * SETTING_NAME_MAX };

/* Returns the value of an entry that has the prefix, and otherwise NULL. */
static const char *split(const char *entry, char name[NAME_MAX_LENGTH])
{
    const char *equals = strchr(entry, '=');
    if (!equals || strncmp(entry, VARIABLE_PREFIX, PREFIX_LENGTH) != 0)
        return NULL;
    text_copy(name, MIN((size_t)(equals - entry) + 1, NAME_MAX_LENGTH), entry);
    text_defuse(name);
    return equals + 1;
}

/* Kubernetes sets NAME_PORT for every Service, and one may be called railhead or railhead-ui. */
static bool is_of_a_service(const char *name, const char *value)
{
    static const char *const schemes[] = {"tcp://", "udp://", "sctp://"};
    if (!strcmp(name, VARIABLE_PREFIX "PORT"))
        return true; /* whatever its value, since scripts use the name too */
    for (size_t i = 0; i < COUNT_OF(schemes) && !strcmp(strrchr(name, '_'), "_PORT"); i++)
        if (!strncmp(value, schemes[i], strlen(schemes[i])))
            return true;
    return false;
}

/* Finds the variable that `name` is, or was meant to be. `*setting` is NULL for the one that names the
 * file. */
static bool recognise(const char *name, char meant[SETTING_NAME_MAX], const struct setting **setting)
{
    *setting = table_find_variable(name + PREFIX_LENGTH);
    if (!*setting && strcmp(name, CONFIG_VARIABLE) != 0)
        *setting = table_nearest(name + PREFIX_LENGTH);
    if (*setting)
        setting_variable(*setting, meant);
    else
        text_copy(meant, SETTING_NAME_MAX, CONFIG_VARIABLE);
    return *setting || spelling_is_close(name + PREFIX_LENGTH, meant + PREFIX_LENGTH);
}

static rh_status read_entry(struct settings *settings, const char *entry, rh_error *why)
{
    char name[NAME_MAX_LENGTH];
    char meant[SETTING_NAME_MAX];
    const struct setting *setting;
    const char *value = split(entry, name);
    if (!value || !*value || is_of_a_service(name, value) || !recognise(name, meant, &setting))
        return RH_OK;
    if (strcmp(name, meant) != 0)
        return error_set(why, RH_BAD_CONFIG, "%s is not a setting; did you mean %s?", name, meant);
    struct origin origin = {.layer = LAYER_ENVIRONMENT, .source = name};
    return setting ? assign(settings, setting, value, &origin, why) : RH_OK;
}

rh_status environment_read(struct settings *settings, rh_error *why)
{
    rh_status status = RH_OK;
    for (char **entry = environ; entry && *entry && status == RH_OK; entry++)
        status = read_entry(settings, *entry, why);
    return status;
}

bool environment_ignores(const char *entry)
{
    char name[NAME_MAX_LENGTH];
    char meant[SETTING_NAME_MAX];
    const struct setting *setting;
    const char *value = split(entry, name);
    return value && (is_of_a_service(name, value) || !recognise(name, meant, &setting));
}
