#include "base/containers/map.h"

#include "base/compiler.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 16,
    KEPT_CAPACITY = 16384, /* a table no larger never shrinks, so that steady use never allocates */
};

static size_t home_of(const struct map *map, struct map_key key)
{
    uint64_t hash = key.first + key.second * 0xc2b2ae3d27d4eb4fU;
    hash = (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ (hash >> 29)) * 0x9e3779b97f4a7c15U;
    return (size_t)(hash >> 32) & (map->capacity - 1);
}

/* The entry that has this key, or the free one where it would go. */
static struct map_entry *probe(const struct map *map, struct map_key key)
{
    for (size_t at = home_of(map, key);; at = (at + 1) & (map->capacity - 1)) {
        struct map_entry *entry = &map->entries[at];
        if (!entry->value || (entry->key.first == key.first && entry->key.second == key.second))
            return entry;
    }
}

static bool resize(struct map *map, size_t capacity)
{
    struct map resized = {calloc(capacity, sizeof *resized.entries), capacity, map->count};
    if (!resized.entries)
        return false;
    for (size_t at = 0; at < map->capacity; at++)
        if (map->entries[at].value)
            *probe(&resized, map->entries[at].key) = map->entries[at];
    free(map->entries);
    *map = resized;
    return true;
}

NOINLINE void *map_get(const struct map *map, struct map_key key)
{
    return map->count ? probe(map, key)->value : NULL;
}

bool map_put(struct map *map, struct map_key key, void *value)
{
    if (map->count >= map->capacity / 2 && !resize(map, MAX(2 * map->capacity, (size_t)FIRST_CAPACITY)))
        return false;
    struct map_entry *entry = probe(map, key);
    map->count += !entry->value;
    *entry = (struct map_entry){key, value};
    return true;
}

/* Moves later entries back over the hole, so that no probe has to step over a dead one. */
static void close_hole(struct map *map, size_t hole)
{
    size_t mask = map->capacity - 1;
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        size_t from_home = (at - home_of(map, map->entries[at].key)) & mask;
        if (from_home >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = NULL;
}

void *map_remove(struct map *map, struct map_key key)
{
    if (!map->count)
        return NULL;
    struct map_entry *entry = probe(map, key);
    void *value = entry->value;
    if (value) {
        map->count--;
        close_hole(map, (size_t)(entry - map->entries));
    }
    if (map->capacity > KEPT_CAPACITY && map->count < map->capacity / 8)
        resize(map, map->capacity / 2);
    return value;
}

void *map_next(const struct map *map, size_t *position)
{
    while (*position < map->capacity) {
        void *value = map->entries[(*position)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
