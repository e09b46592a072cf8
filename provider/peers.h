/* Between a vector's addresses and one context's peer numbers, both ways. A peer is met on first use. Guarded
 * by the domain's lock. */
#pragma once

#include "vector.h"

struct peers {
    struct route *routes; /* by address */
    size_t capacity;
    struct source *sources; /* a cache by peer number, or NULL unless sources are reported */
};

bool peers_init(struct peers *peers, bool with_sources);
void peers_free(struct peers *peers);

/* The address must be in the vector. */
rh_status peers_number(struct peers *peers, rh_context *rh, const struct vector *vector, fi_addr_t address,
                       rh_peer *peer, rh_error *why);

/* FI_ADDR_NOTAVAIL if the peer is not in the vector, or sources are not reported. */
fi_addr_t peers_address(struct peers *peers, rh_context *rh, const struct vector *vector, rh_peer peer);
