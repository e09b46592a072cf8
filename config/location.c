#include "config/location.h"

#include "base/error.h"
#include "config/types/type.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct stored_location {
    struct source_location location;
    char source[];
};

bool location_set(struct settings *settings, const struct setting *setting, size_t item,
                  const struct source_location *location)
{
    if (location->layer == LAYER_DEFAULT)
        return true;
    size_t source_size = strlen(location->source) + 1;
    struct stored_location *stored = malloc(sizeof *stored + source_size);
    if (!stored)
        return false;
    stored->location = *location;
    stored->location.source = memcpy(stored->source, location->source, source_size);

    struct map_key key = map_key(setting_index(setting), item);
    free(map_remove(&settings->locations, key));
    if (map_put(&settings->locations, key, stored))
        return true;
    free(stored);
    return false;
}

const struct source_location *location_get(const struct settings *settings, const struct setting *setting,
                                           size_t item)
{
    static const struct source_location by_default = {.layer = LAYER_DEFAULT};
    const struct stored_location *stored =
        map_get(&settings->locations, map_key(setting_index(setting), item));
    return stored ? &stored->location : &by_default;
}

rh_status location_prefix(const struct source_location *location, const struct setting *setting,
                          rh_status status, rh_error *why)
{
    if (!why || status != RH_BAD_CONFIG)
        return status;
    rh_error problem = *why;
    error_clear(why);
    why->status = status;
    if (location->line)
        error_append(why, "%s:%zu:%zu: ", location->source, location->line, location->column);
    else if (location->source)
        error_append(why, "%s: ", location->source);
    /* A variable's name says which setting it is. */
    if (setting && location->layer != LAYER_ENVIRONMENT)
        error_append(why, "%s: ", setting->name);
    error_append(why, "%s", problem.message);
    return status;
}

void locations_free(struct settings *settings)
{
    size_t position = 0;
    for (void *stored; (stored = map_next(&settings->locations, &position));)
        free(stored);
    map_free(&settings->locations);
}

/* Finds the setting, and the item of it, that is stored at this address. */
static const struct setting *locate(const struct settings *settings, const void *value, size_t *item)
{
    *item = LOCATION_WHOLE;
    setting_for_each (row) {
        const void *field = setting_field(row, settings);
        if (value == field)
            return row;
        const struct string_list *list = type_strings(row, field);
        size_t at = list ? ((uintptr_t)value - (uintptr_t)list->items) / sizeof *list->items : 0;
        if (list && at < list->count) {
            *item = at;
            return row;
        }
    }
    return NULL;
}

rh_status settings_reject(const struct settings *settings, const void *value, rh_error *why,
                          const char *format, ...)
{
    char problem[RH_DIAGNOSIS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    rh_status status = error_set(why, RH_BAD_CONFIG, "%s", problem);

    size_t item;
    const struct setting *setting = locate(settings, value, &item);
    return setting ? location_prefix(location_get(settings, setting, item), setting, status, why) : status;
}

bool settings_given(const struct settings *settings, const void *field)
{
    size_t item;
    const struct setting *setting = locate(settings, field, &item);
    return setting && location_get(settings, setting, item)->layer != LAYER_DEFAULT;
}
