#include "config/origin.h"

#include "base/error.h"
#include "config/kind.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct kept_origin {
    struct origin origin;
    char source[];
};

bool origin_keep(struct settings *settings, const struct setting *setting, size_t item,
                 const struct origin *origin)
{
    if (origin->layer == LAYER_DEFAULT)
        return true;
    size_t source_size = strlen(origin->source) + 1;
    struct kept_origin *kept = malloc(sizeof *kept + source_size);
    if (!kept)
        return false;
    kept->origin = *origin;
    kept->origin.source = memcpy(kept->source, origin->source, source_size);

    struct map_key key = map_key(table_index(setting), item);
    free(map_remove(&settings->origins, key));
    if (map_put(&settings->origins, key, kept))
        return true;
    free(kept);
    return false;
}

const struct origin *origin_of(const struct settings *settings, const struct setting *setting, size_t item)
{
    static const struct origin by_default = {.layer = LAYER_DEFAULT};
    const struct kept_origin *kept = map_get(&settings->origins, map_key(table_index(setting), item));
    return kept ? &kept->origin : &by_default;
}

rh_status origin_blame(const struct origin *origin, const struct setting *setting, rh_status status,
                       rh_error *why)
{
    if (!why || status != RH_BAD_CONFIG)
        return status;
    rh_error problem = *why;
    error_clear(why);
    why->status = status;
    if (origin->line)
        error_append(why, "%s:%zu:%zu: ", origin->source, origin->line, origin->column);
    else if (origin->source)
        error_append(why, "%s: ", origin->source);
    /* A variable's name says which setting it is. */
    if (setting && origin->layer != LAYER_ENVIRONMENT)
        error_append(why, "%s: ", setting->name);
    error_append(why, "%s", problem.message);
    return status;
}

void origins_free(struct settings *settings)
{
    size_t position = 0;
    for (void *kept; (kept = map_next(&settings->origins, &position));)
        free(kept);
    map_free(&settings->origins);
}

/* The setting, and the item of it, that lives at this address. */
static const struct setting *locate(const struct settings *settings, const void *value, size_t *item)
{
    *item = ORIGIN_WHOLE;
    table_for_each (row) {
        const void *field = setting_field(row, settings);
        if (value == field)
            return row;
        const struct string_list *list = kind_strings(row, field);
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
    return setting ? origin_blame(origin_of(settings, setting, item), setting, status, why) : status;
}

bool settings_given(const struct settings *settings, const void *field)
{
    size_t item;
    const struct setting *setting = locate(settings, field, &item);
    return setting && origin_of(settings, setting, item)->layer != LAYER_DEFAULT;
}
