/* Each reliable-datagram endpoint has a Railhead context of its own, which listens from the start. The
 * domain's lock guards an endpoint, and its bindings are fixed once it is enabled. */
#pragma once

#include "av.h"

#include <rdma/fi_endpoint.h>

/* An endpoint has one of these for transmitting, and one for receiving. */
struct direction {
    struct cq *cq; /* It is NULL if none is bound. */
    bool selective;
    uint64_t flags; /* These apply to calls that take no flags. */
    size_t pending;
};

enum ep_state { EP_NEW, EP_ENABLED, EP_CLOSING };

struct ep {
    struct fid_ep fid;
    LIST_ENTRY(ep) node;
    struct domain *domain;
    enum ep_state state;
    uint64_t caps;
    rh_context *rh;
    size_t copy_limit;
    struct name name;
    struct av *av;
    struct peers peers;
    struct direction tx;
    struct direction rx;
    struct operations pending;
};

void ep_define_parameters(void);
int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid, void *context);

static inline struct ep *ep_of(struct fid_ep *fid)
{
    return container_of(fid, struct ep, fid);
}
