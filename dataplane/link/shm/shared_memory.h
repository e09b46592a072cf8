/* The memory under a region that the library has allocated. It is a file without a name, which peers on the
 * host map too. Its first page says which region it is, and whether that still exists. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct shared_header {
    uint64_t rkey;
    uint64_t length;
    uint32_t rights;
    _Atomic uint32_t destroyed;
};

struct shared_memory {
    struct shared_header *header; /* NULL if there is no such memory */
    size_t size;                  /* of the mapping */
    int fd; /* for the owner to pass on; -1 at a peer, or if a mapping cannot keep to the rights */

    /* Copies, since a peer that may write could change the header. */
    uint8_t *base;
    uint64_t rkey;
    uint64_t length;
    unsigned rights;
};

/* For the owner. Returns 0 or a negated errno. */
int shared_memory_create(struct shared_memory *memory, uint64_t rkey, size_t length, unsigned rights);
void shared_memory_destroy(struct shared_memory *memory);

/* For a peer. It does not keep the descriptor. False if the file cannot be used. */
bool shared_memory_map(struct shared_memory *memory, int fd);
void shared_memory_unmap(struct shared_memory *memory);

static inline bool shared_memory_is_destroyed(const struct shared_memory *memory)
{
    return atomic_load(&memory->header->destroyed);
}
