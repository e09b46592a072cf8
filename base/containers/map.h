/* A hash table from two 64-bit words to a pointer that is not NULL. All zeros is an empty map. It does not
 * own the values, and has no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_key {
    uint64_t first;
    uint64_t second;
};

struct map_entry {
    struct map_key key;
    void *value;
};

struct map {
    struct map_entry *entries;
    size_t capacity; /* 0 or a power of two */
    size_t count;
};

static inline struct map_key map_key(uint64_t first, uint64_t second)
{
    return (struct map_key){first, second};
}

void *map_get(const struct map *map, struct map_key key);

/* Adds or replaces. False if memory ran out, and then nothing has changed. */
bool map_put(struct map *map, struct map_key key, void *value);

/* Returns the value that it removed, or NULL. */
void *map_remove(struct map *map, struct map_key key);

/* The next value at or after `*position`, which starts at 0; NULL at the end. The map must not change between
 * calls. */
void *map_next(const struct map *map, size_t *position);

void map_free(struct map *map);
