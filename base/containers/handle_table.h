/* Objects of one size, each found by a 64-bit id in constant time. An id is never 0, and finds nothing once
 * its object is given back, so it is safe in the hands of a user or a peer. Objects do not move. There is no
 * lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first member of every object. */
struct slot {
    uint64_t id; /* generation << 32 | index; the generation is odd while the object is in use */
    struct slot *next_free;
};

struct handle_table {
    struct slot **all; /* by index; every SLOTS_PER_CHUNK'th begins an allocation */
    size_t count;
    size_t object_size;
    uint32_t first_generation;
    struct slot *free;
};

enum { SLOTS_PER_CHUNK = 128 };
#define SLOT_GENERATION ((uint64_t)1 << 32)

/* Tables with different seeds refuse each other's ids. */
void handle_table_init(struct handle_table *slots, size_t object_size, uint32_t seed);
void handle_table_free(struct handle_table *slots);

/* The object is not cleared. NULL if memory ran out. */
void *handle_table_take(struct handle_table *slots);
void handle_table_give(struct handle_table *slots, struct slot *slot);

/* These give NULL unless the object is in use. Indexes run up to `count`. */
void *handle_table_find(const struct handle_table *slots, uint64_t id);
void *handle_table_at(const struct handle_table *slots, size_t index);
