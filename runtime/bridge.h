/* All that passes between the two planes. The control plane's callbacks run on the event thread and take the
 * context's lock; the data plane's run under that lock and post work items to the loop. */
#pragma once

#include "dataplane/dataplane.h"
#include "dataplane/link/shm/shm.h"
#include "oob/oob.h"

struct shm_links bridge_shared_memory(rh_context *rh);
struct oob_callbacks bridge_from_control(rh_context *rh);
struct dataplane_callbacks bridge_from_data(rh_context *rh);
