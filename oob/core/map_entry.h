/* Helpers for maps that own their values, and for maps that are keyed by a name. */
#pragma once

#include "base/containers/map.h"
#include "base/hash.h"
#include "oob/core/blob.h"

#include <stdlib.h>
#include <string.h>

/* The hash only has to tell apart names that holders of the key choose. */
static inline struct map_key map_name_key(const char *name, uint64_t scope)
{
    return map_key(bytes_hash(name, strlen(name)), scope);
}

/* Puts a zeroed value of this size under the key. NULL if memory ran out, and then nothing has changed. */
static inline void *map_put_new(struct map *map, struct map_key key, size_t size)
{
    void *value = calloc(1, size);
    if (value && map_put(map, key, value))
        return value;
    free(value);
    return NULL;
}

static inline void map_free_with_values(struct map *map)
{
    size_t position = 0;
    for (void *value; (value = map_next(map, &position));)
        free(value);
    map_free(map);
}
