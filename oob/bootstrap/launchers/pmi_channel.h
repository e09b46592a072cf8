/* The process's one connection to a PMI-1 launcher, on the descriptor PMI_FD. Any thread may call these.
 *
 * MPI may use the same connection, since each request is followed by its reply and nothing else. But the
 * first `finalize` closes it for both, and Hydra kills a job in which a process ends without one. So that is
 * left to MPI, or else to the process's exit. */
#pragma once

#include "base/clock.h"
#include "base/compiler.h"
#include "oob/bootstrap/launchers/pmi_reply.h"

#include <railhead.h>

/* Greets the launcher, unless that has been done. Until each success is matched by pmi_channel_release(), an
 * exit counts as a crash. */
rh_status pmi_channel_hold(nanos deadline, rh_error *why);
void pmi_channel_release(void);

/* Sends a request, and waits for a reply whose `cmd` is `wanted` and which reports no failure. */
rh_status pmi_channel_ask(nanos deadline, const char *wanted, struct pmi_reply *reply, rh_error *why,
                          const char *format, ...) PRINTF_LIKE(5, 6);

/* Waits until the launcher closes the connection, unless MPI already has. Only for one who holds it. */
void pmi_channel_await_end(nanos deadline);
