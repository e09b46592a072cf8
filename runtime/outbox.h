/* Control messages on their way out, which are copies, and the bound on them. Guarded by the context's
 * lock. */
#pragma once

#include "base/map.h"

struct outbox {
    size_t bytes;
    struct map by_target; /* what each has out, if anything */
};

void outbox_free(struct outbox *outbox);
