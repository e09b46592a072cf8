/* The initiator's side of puts, gets and atomics. Each is done when the target has answered for every byte. A
 * small put or a plain atomic that only a flush will complete has no request, and gets no answer unless it is
 * refused. The functions take over the layouts' lists if they return RH_OK. */
#pragma once

#include "dataplane/core/endpoint.h"
#include "dataplane/rma/accumulate.h"

/* Memory at a peer. */
struct target {
    rh_peer peer;
    uint64_t rkey;
    struct layout offsets;
    uint64_t end_offset; /* UINT64_MAX, which is refused, if the offsets wrap */
};

rh_status rma_put(struct dataplane *dp, struct target *target, struct layout *data,
                  struct completion completion);

rh_status rma_get(struct dataplane *dp, struct target *source, struct layout *buffer,
                  struct completion completion);
rh_status rma_atomic(struct dataplane *dp, const struct target *target, const rh_update *update,
                     struct completion completion);

rh_status rma_accumulate(struct dataplane *dp, const struct target *target,
                         const struct accumulation *accumulation, struct completion completion);

bool rma_take_reply(struct request *request, const struct frame *frame);

/* Gives up the part of a put that is in no frame yet. */
void rma_stop_putting(struct request *request);

/* For operation_finish(). */
void rma_end(struct request *request);
