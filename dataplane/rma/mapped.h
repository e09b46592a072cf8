/* Peers' regions that this process has mapped, so that an access is a copy or an atomic instruction of its
 * own.
 *
 * The first accesses go by frames. When the target has admitted one to a region that the library allocated,
 * it passes the memory's file; so only a holder of the key gets it. The target marks the file as it destroys
 * the region, gives up its own mapping, and tells the peers to do so too. An access that overlaps with that
 * reaches only memory that the target no longer has. All that must be refused goes by frames, so that the
 * target says why. */
#pragma once

#include "dataplane/rma/initiator.h"

void mapped_add(struct endpoint *endpoint, int fd);

/* Does nothing if it is not mapped. */
void mapped_remove(struct endpoint *endpoint, uint64_t rkey);

/* The endpoint has ended. */
void mapped_end(struct endpoint *endpoint);

/* These do the whole operation, and set the status of its start; or they give false, and do nothing. */
bool mapped_transfer(struct dataplane *dp, enum request_kind kind, const struct target *target,
                     struct layout *memory, struct completion completion, rh_status *status);
bool mapped_atomic(struct dataplane *dp, const struct target *target, const rh_update *update,
                   struct completion completion, rh_status *status);
