/* Tells ordinary memory from that which can fault, for dataplane/core/guard.h. Memory is ordinary if it is
 * mapped with the rights in question and has no file behind it. The context's lock guards these calls. */
#pragma once

#include "dataplane/core/layout.h"

/* All zeros is one that has not been asked yet. */
struct address_space {
    enum { MAPS_UNOPENED, MAPS_QUERYABLE, MAPS_TEXT_ONLY } state;
    int maps; /* /proc/self/maps, while it is queryable */
};

/* The data plane's two callbacks, whose `user` is the context. */
bool address_space_region_can_fault(void *user, const struct layout *memory, unsigned rights);
bool address_space_buffer_can_fault(void *user, const struct layout *memory, unsigned rights);

void address_space_free(struct address_space *space);
