/* Each reliable-datagram endpoint has a Railhead context of its own, which listens from the start. The
 * domain's lock guards an endpoint, and its bindings are fixed once it is enabled. */
#pragma once

#include "core/peers.h"

#include <rdma/fi_endpoint.h>

/* An endpoint has one of these for transmitting, and one for receiving. */
struct direction {
    struct cq *cq; /* It is NULL if none is bound. */
    bool selective;
    uint64_t flags; /* These apply to calls that take no flags. */
    size_t pending;
};

enum { CNTR_SEND, CNTR_RECV, CNTR_READ, CNTR_WRITE, CNTR_WAYS };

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
    struct cntr *cntrs[CNTR_WAYS];
    struct operations pending;

    LIST_HEAD(, backlog) backlogs;
    atomic_bool has_backlog; /* The next poll must call backlog_resume(). */
    struct backlog untagged_receives;
    struct operation
        *multi_recv; /* This takes the untagged messages of every peer, until its buffer is full. */
    size_t min_multi_recv;
    bool awaits_notification;
};

int ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid, void *context);

/* Returns the counter for operations with these completion flags, or NULL. */
static inline struct cntr *ep_cntr(const struct ep *ep, uint64_t kind)
{
    if (kind & FI_REMOTE_WRITE)
        return NULL;
    return ep->cntrs[kind & FI_SEND   ? CNTR_SEND
                     : kind & FI_RECV ? CNTR_RECV
                     : kind & FI_READ ? CNTR_READ
                                      : CNTR_WRITE];
}

static inline struct ep *ep_of(struct fid_ep *fid)
{
    return container_of(fid, struct ep, fid);
}
