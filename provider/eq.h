/* Applications open an event queue as a matter of course, but it stays empty: there are no connections to
 * report, and inserting addresses and registering memory are synchronous. */
#pragma once

#include "core/provider.h"

#include <rdma/fi_eq.h>

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context);
