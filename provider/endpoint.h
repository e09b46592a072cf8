/* Reliable-datagram endpoints. Each has a Railhead context of its own, which listens from the start. Guarded
 * by the domain's lock; what is bound to one is fixed once it is enabled. */
#pragma once

#include "peers.h"

#include <rdma/fi_endpoint.h>

/* Transmitting or receiving. */
struct side {
    struct queue *queue; /* NULL if none is bound */
    bool selective;
    uint64_t flags; /* for calls that take none */
    size_t under_way;
};

enum endpoint_state { ENDPOINT_NEW, ENDPOINT_ENABLED, ENDPOINT_CLOSING };

struct endpoint {
    struct fid_ep fid;
    LIST_ENTRY(endpoint) node;
    struct domain *domain;
    enum endpoint_state state;
    uint64_t caps;
    rh_context *rh;
    size_t copy_limit;
    struct name name;
    struct vector *vector;
    struct peers peers;
    struct side transmit;
    struct side receive;
    struct operations under_way;
};

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid, void *context);

static inline struct endpoint *endpoint_of(struct fid_ep *fid)
{
    return container_of(fid, struct endpoint, fid);
}
