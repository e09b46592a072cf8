/* An MR that peers may access is a Railhead region in each of the domain's endpoints, with its key as the
 * region's number. Local buffers need none. The domain's lock guards MRs. */
#pragma once

#include "domain.h"

extern struct fi_ops_mr mr_ops;

/* Answers the commands to a domain that map raw keys. */
int mr_control_domain(struct fid *domain, int command, void *argument);

/* Registers the domain's MRs with a new endpoint. Returns 0 or a negative error. */
int mr_register_all(struct ep *ep);

/* Deregisters them from an endpoint that is closing. */
void mr_deregister_all(struct ep *ep);
