#include "base/containers/handle_table.h"

#include "base/compiler.h"

#include <stdbool.h>
#include <stdlib.h>

void handle_table_init(struct handle_table *slots, size_t object_size, uint32_t seed)
{
    *slots = (struct handle_table){.object_size = object_size, .first_generation = seed & ~1U};
}

void handle_table_free(struct handle_table *slots)
{
    for (size_t index = 0; index < slots->count; index += SLOTS_PER_CHUNK)
        free(slots->all[index]);
    free(slots->all);
    *slots = (struct handle_table){0};
}

static COLD bool grow(struct handle_table *slots)
{
    struct slot **all = reallocarray(slots->all, slots->count + SLOTS_PER_CHUNK, sizeof(struct slot *));
    if (!all)
        return false;
    slots->all = all;
    char *chunk = malloc(SLOTS_PER_CHUNK * slots->object_size);
    if (!chunk)
        return false;
    for (size_t i = SLOTS_PER_CHUNK; i-- > 0;) {
        struct slot *slot = (void *)(chunk + i * slots->object_size);
        *slot = (struct slot){slots->first_generation * SLOT_GENERATION | (slots->count + i), slots->free};
        all[slots->count + i] = slot;
        slots->free = slot;
    }
    slots->count += SLOTS_PER_CHUNK;
    return true;
}

void *handle_table_take(struct handle_table *slots)
{
    if (!slots->free && !grow(slots))
        return NULL;
    struct slot *slot = slots->free;
    slots->free = slot->next_free;
    slot->id += SLOT_GENERATION;
    return slot;
}

void handle_table_give(struct handle_table *slots, struct slot *slot)
{
    slot->id += SLOT_GENERATION;
    slot->next_free = slots->free;
    slots->free = slot;
}

void *handle_table_at(const struct handle_table *slots, size_t index)
{
    struct slot *slot = index < slots->count ? slots->all[index] : NULL;
    return slot && slot->id & SLOT_GENERATION ? slot : NULL;
}

void *handle_table_find(const struct handle_table *slots, uint64_t id)
{
    struct slot *slot = handle_table_at(slots, (uint32_t)id);
    return slot && slot->id == id ? slot : NULL;
}
