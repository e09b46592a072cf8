/* A transfer describes a send, a receive, a read, a write or an atomic. libfabric has nine or ten calls
 * for each family; they all fill in a transfer, and one function starts it. */
#pragma once

#include "core/operation.h"
#include "info.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

/* An atomic's transfer has this, and its iov takes the old elements. */
struct accumulation {
    rh_atomic_kind kind;
    rh_type type;
    size_t count;
    const void *operands;
    const void *expected;
};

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
    const struct accumulation *accumulation;
};

/* Returns 0 or a negative error. A peer that is gone gives an error completion, unless the transfer is
 * silent. */
ssize_t transfer_start(struct ep *ep, const struct transfer *transfer);

/* Starts an operation from a backlog. Returns false if it must wait longer. */
bool transfer_resume(struct operation *operation);

/* Returns one allocation with the transfer and all that its caller may reuse, or NULL. */
struct transfer *transfer_save(const struct transfer *transfer, size_t length);

/* These copy between a transfer's iov and one buffer. */
void transfer_gather(const struct transfer *transfer, void *to);
void transfer_scatter(const struct transfer *transfer, const void *from);

/* These are defined in msg.c, rma.c and atomic.c. */
extern struct fi_ops_msg msg_ops;
extern struct fi_ops_tagged tagged_ops;
extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;

int atomic_query(struct fid_domain *domain, enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr,
                 uint64_t flags);

/* Makes sure that the next write with data completes in the receive queue, once that has room. */
void notification_listen(struct ep *ep);

/* A Railhead tag holds the application's 62 bits, and two that say what kind of message it is. */
#define TAG_BITS ((UINT64_C(1) << INFO_TAG_BITS) - 1)
#define TAG_UNTAGGED (UINT64_C(1) << 62)
#define TAG_HAS_DATA (UINT64_C(1) << 63)
#define TAG_WRITTEN                                                                                          \
    (TAG_UNTAGGED | TAG_HAS_DATA | UINT64_C(1) << 61) /* The rest is the length of a write.                  \
                                                       */
