/* Memory regions. One that peers may access is a numbered Railhead region, with its key as the number, in
 * each of the domain's endpoints. Local buffers need none. Guarded by the domain's lock. */
#pragma once

#include "domain.h"

extern struct fi_ops_mr region_ops;

/* Offers the domain's regions through a new endpoint. Returns 0 or a negative error. */
int regions_offer(struct endpoint *endpoint);

/* Takes them from an endpoint that is closing. */
void regions_withdraw(struct endpoint *endpoint);
