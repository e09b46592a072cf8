/* A transfer describes a send, a receive, a read, a write or an atomic. libfabric has nine or ten calls
 * for each family; they all fill in a transfer, and one function starts it. */
#pragma once

#include "ep.h"
#include "info.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

struct transfer {
    uint64_t kind; /* These are the completion's flags, such as FI_TAGGED | FI_SEND. */
    uint64_t flags;
    bool silent; /* It comes from an inject call. */
    const struct iovec *iov;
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
ssize_t transfer_start(struct ep *ep, const struct transfer *transfer);

/* These are defined in msg.c, rma.c and atomic.c. */
extern struct fi_ops_msg msg_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;

int atomic_query(struct fid_domain *domain, enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr,
                 uint64_t flags);

/* From now on, writes that carry data complete in the receive queue, if there is one. */
rh_status rma_listen(struct ep *ep);

/* A Railhead tag holds the application's 62 bits, and two that say what kind of message it is. */
#define TAG_BITS ((UINT64_C(1) << INFO_TAG_BITS) - 1)
#define TAG_UNTAGGED (UINT64_C(1) << 62)
#define TAG_HAS_DATA (UINT64_C(1) << 63)
#define TAG_WRITTEN (TAG_UNTAGGED | TAG_HAS_DATA | 1) /* This notifies the target of a write. */

/* An operation lasts from the start of a transfer until its completion has been read. It is its own entry in
 * the CQ, so completing needs no memory. The domain's lock guards it. */
struct operation {
    TAILQ_ENTRY(operation) node; /* It is pending, in a CQ, or on the free list. */
    struct ep *ep;               /* These three are valid until it completes. */
    struct direction *direction;
    rh_request *request;
    bool wanted; /* A completion is wanted even on success. */
    void *copy;  /* This holds injected data that the library would not copy. */

    struct fi_cq_tagged_entry entry; /* Until completion, `len` is the size of the buffer. */
    fi_addr_t source;
    rh_status status;
    size_t overflow;
    char *diagnosis;
};

/* `kind` holds the flags of the completion. Returns NULL if memory ran out. The caller must finish or drop
 * the operation. */
struct operation *operation_begin(struct ep *ep, struct direction *direction, uint64_t kind, void *context);
void operation_drop(struct operation *operation);
void operation_finish(struct operation *operation, const rh_result *result);

/* This is operation_finish() as a callback, whose user pointer is the operation. It takes the lock. */
void operation_on_result(rh_context *rh, const rh_result *result);

/* These put completed operations on the free list, and free that list. */
void operation_recycle(struct domain *domain, struct operation *operation);
void operation_recycle_all(struct domain *domain, struct operations *operations);
void operation_free_all(struct domain *domain);
