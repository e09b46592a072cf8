/* One operation, from its start until its completion has been read. It is its own entry in the completion
 * queue, so completing needs no memory. Guarded by the domain's lock.
 *
 * A Railhead tag holds the application's 62 bits, and two that say what kind of message it is. */
#pragma once

#include "endpoint.h"
#include "info.h"

#define TAG_BITS ((UINT64_C(1) << INFO_TAG_BITS) - 1)
#define TAG_UNTAGGED (UINT64_C(1) << 62)
#define TAG_HAS_DATA (UINT64_C(1) << 63)
#define TAG_WRITTEN (TAG_UNTAGGED | TAG_HAS_DATA | 1) /* the notification of a write */

struct operation {
    TAILQ_ENTRY(operation) node; /* under way, done, or spare */
    struct endpoint *endpoint;   /* these three until it is done */
    struct side *side;
    rh_request *request;
    bool wanted; /* even if it succeeds */
    void *copy;  /* of injected data that the library would not copy */

    struct fi_cq_tagged_entry entry; /* meanwhile, `len` is the size of the buffer */
    fi_addr_t source;
    rh_status status;
    size_t overflow;
    char *diagnosis;
};

/* `kind` is the flags of its completion. NULL if memory ran out. It must then be finished or dropped. */
struct operation *operation_begin(struct endpoint *endpoint, struct side *side, uint64_t kind, void *context);
void operation_drop(struct operation *operation);
void operation_finish(struct operation *operation, const rh_result *result);

/* The same as a callback, whose user pointer is the operation. It takes the lock. */
void operation_on_result(rh_context *rh, const rh_result *result);

/* For those that are done. */
void operation_recycle(struct domain *domain, struct operation *operation);
void operation_recycle_all(struct domain *domain, struct operations *operations);
void operation_free_spares(struct domain *domain);
