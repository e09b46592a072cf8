/* What a context says of its work when `railhead status` asks. */
#pragma once

#include "oob/oob.h"

/* On the event thread, under the lock. It adds to the control plane's part of the report, and packs it. NULL
 * if memory ran out. */
struct blob *status_report(rh_context *rh, Status__Report *report);

/* As dials_find_no_path(), for an application's thread that does not hold the lock. */
bool status_finds_no_path(rh_context *rh, rh_peer peer, nanos stall_timeout, rh_error *why);

/* As rdma_is_being_set_up(), for such a thread. */
bool status_expects_rdma_rails(rh_context *rh, rh_peer peer);
