/* A team's sends and receives. They are tagged messages like any other, and share the program's credit, but
 * have a matcher of their own. The driver's library code takes their ends, on whichever thread makes
 * progress. */
#pragma once

#include "dataplane/core/endpoint.h"

/* These give RH_OK if the transfer is done, or RH_TIMEOUT if team_transfer_next() will give its `user`,
 * unless that is NULL. Anything else is a failure. The header may be NULL. */
rh_status team_transfer_send(struct dataplane *dp, rh_peer peer, uint64_t tag, const uint64_t *header,
                             struct iovec data, void *user);
rh_status team_transfer_receive(struct dataplane *dp, rh_peer peer, uint64_t tag, struct iovec buffer,
                                void *user);

struct transfer_end {
    void *user;
    rh_peer peer;
    rh_status status;
};

/* False if no transfer has ended. */
bool team_transfer_next(struct dataplane *dp, struct transfer_end *end);

/* For the tags that equal `tag` in the bits of `mask`: cancels the transfers, and drops the messages that are
 * not matched. */
void team_transfer_cancel(struct dataplane *dp, uint64_t tag, uint64_t mask);

/* A pending transfer with such a tag, and a receive if there is one; or NULL. */
const struct request *team_transfer_find(const struct dataplane *dp, uint64_t tag, uint64_t mask);

/* Whether any team waits for a transfer with this peer. */
bool team_transfer_is_pending(const struct endpoint *endpoint);
