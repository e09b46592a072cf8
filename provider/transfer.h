/* Starting a send, a receive, a read, a write or an atomic. libfabric has nine or ten calls for each family;
 * they all describe a transfer, and one function starts it. */
#pragma once

#include "endpoint.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

struct transfer {
    uint64_t kind; /* the flags of its completion, such as FI_TAGGED | FI_SEND */
    uint64_t flags;
    bool silent; /* one of the inject calls */
    const struct iovec *pieces;
    size_t count;
    fi_addr_t address;
    void *context;
    uint64_t data;
    uint64_t tag;
    uint64_t ignore;
    uint64_t key;
    uint64_t offset;
    const rh_update *update;
};

/* Returns 0 or a negative error. A peer that is gone gives an error completion, unless the transfer is
 * silent. */
ssize_t transfer_start(struct endpoint *endpoint, const struct transfer *transfer);

/* In untagged.c, tagged.c, rma.c and atomic.c. */
extern struct fi_ops_msg untagged_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;

int atomic_query(struct fid_domain *domain, enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr,
                 uint64_t flags);

/* From now on, writes that carry data complete in the receive queue, if there is one. */
rh_status rma_listen(struct endpoint *endpoint);
