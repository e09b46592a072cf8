/* Pooled buffers of data.fragment_size bytes that the application fills in place. It holds one by a handle
 * until it sends it; then the send holds the bare memory. */
#pragma once

#include "dataplane/dataplane.h"

rh_status fragment_take(struct dataplane *dp, rh_fragment **handle, void **data);
rh_status fragment_give(struct dataplane *dp, rh_fragment *handle);

/* Returns the memory of a fragment that has no handle any more. Does nothing for NULL. */
void fragment_recycle(struct dataplane *dp, void *data);
