/* Memory that peers may reach, found by its random rkey. */
#pragma once

#include "dataplane/core/endpoint.h"
#include "dataplane/link/shm/shared_memory.h"

struct region {
    uint64_t base;
    uint64_t length;
    uint64_t lowest_offset; /* a region that is reached by address begins at 0, and refuses all below this */
    uint64_t serial;        /* tells it from an earlier one with the same rkey; never 0 */
    unsigned rights;
    bool guarded;                /* see guard.h */
    struct list rx_frames;       /* puts that are half read */
    struct list get_replies;     /* gets whose answers point into it */
    struct shared_memory shared; /* if the library has allocated it */
    struct list in_allocated;
};

/* `rkey` is random and not 0. RH_BUSY if it is taken, and RH_LIMIT at limits.regions. */
rh_status region_create(struct dataplane *dp, uint64_t rkey, void *base, size_t length, unsigned rights);

/* The same with memory of the library's, which peers on the host map (mapped.h). After RH_SYSTEM, errno says
 * why. */
rh_status region_allocate(struct dataplane *dp, uint64_t rkey, size_t length, unsigned rights, void **base);

/* Whether it lies within one such region. */
bool region_is_allocated(const struct dataplane *dp, const struct layout *memory);

/* Whether answers to gets point into it, which their acknowledgements will end. */
bool region_is_being_read(const struct dataplane *dp, uint64_t rkey);

/* Never waits: after the next dataplane_run_deferred() nothing points into the memory. RH_INVALID if there is
 * no such region. */
rh_status region_destroy(struct dataplane *dp, uint64_t rkey);

/* The region, if an access with these rights may go as far as `end_offset` in it; else NULL and why not. */
struct region *region_admit(struct endpoint *endpoint, const struct frame *frame, unsigned rights,
                            uint64_t end_offset, enum refusal *refusal);
