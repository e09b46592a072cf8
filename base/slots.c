#include "base/slots.h"

#include <stdbool.h>
#include <stdlib.h>

void slots_init(struct slots *slots, size_t object_size, uint32_t seed)
{
    *slots = (struct slots){.object_size = object_size, .first_generation = seed & ~1U};
}

void slots_free(struct slots *slots)
{
    for (size_t chunk = 0; chunk < slots->count / SLOTS_PER_CHUNK; chunk++)
        free(slots->chunks[chunk]);
    free(slots->chunks);
    *slots = (struct slots){0};
}

static struct slot *slot_at(const struct slots *slots, size_t index)
{
    return (void *)(slots->chunks[index / SLOTS_PER_CHUNK] + index % SLOTS_PER_CHUNK * slots->object_size);
}

static bool grow(struct slots *slots)
{
    size_t chunk = slots->count / SLOTS_PER_CHUNK;
    char **chunks = realloc(slots->chunks, (chunk + 1) * sizeof *chunks);
    if (!chunks)
        return false;
    slots->chunks = chunks;
    chunks[chunk] = malloc(SLOTS_PER_CHUNK * slots->object_size);
    if (!chunks[chunk])
        return false;
    slots->count += SLOTS_PER_CHUNK;
    for (size_t left = SLOTS_PER_CHUNK; left > 0; left--) {
        size_t index = chunk * SLOTS_PER_CHUNK + left - 1;
        struct slot *slot = slot_at(slots, index);
        *slot = (struct slot){slots->first_generation * SLOT_GENERATION | index, slots->free};
        slots->free = slot;
    }
    return true;
}

void *slots_take(struct slots *slots)
{
    if (!slots->free && !grow(slots))
        return NULL;
    struct slot *slot = slots->free;
    slots->free = slot->next_free;
    slot->id += SLOT_GENERATION;
    return slot;
}

void slots_give(struct slots *slots, struct slot *slot)
{
    slot->id += SLOT_GENERATION;
    slot->next_free = slots->free;
    slots->free = slot;
}

void *slots_at(const struct slots *slots, size_t index)
{
    struct slot *slot = index < slots->count ? slot_at(slots, index) : NULL;
    return slot && slot->id & SLOT_GENERATION ? slot : NULL;
}

void *slots_find(const struct slots *slots, uint64_t id)
{
    struct slot *slot = slots_at(slots, (uint32_t)id);
    return slot && slot->id == id ? slot : NULL;
}
