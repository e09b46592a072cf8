/* An operation lasts from the start of a transfer until its completion has been read. It is its own entry in
 * the CQ, so completing needs no memory. The domain's lock guards it. */
#pragma once

#include "ep.h"

struct operation {
    TAILQ_ENTRY(operation) node; /* It is pending, in a CQ, or on the free list. */
    struct ep *ep;               /* These six are valid until it completes. */
    struct direction *direction;
    struct cntr *cntr;
    struct av_peer *target; /* This is set while a transmission is under way. */
    rh_request *request;
    struct backlog *backlog; /* It waits there for its turn to start. */
    TAILQ_ENTRY(operation) backlog_node;
    bool wanted;            /* A completion is wanted even on success. */
    struct transfer *saved; /* This is from transfer_save(), if the transfer is needed after its call. */
    void *copy; /* This holds injected data that the library would not copy, or fetched elements. */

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
void operation_fail(struct operation *operation, rh_status status, const char *diagnosis);

/* The operation may complete within the call, or later, or with its ordinary result. */
void operation_cancel(struct operation *operation);

/* These put completed operations on the free list, and free that list. */
void operation_recycle(struct domain *domain, struct operation *operation);
void operation_recycle_all(struct domain *domain, struct operations *operations);
void operation_free_all(struct domain *domain);
