/* These open and close the Railhead context behind an endpoint. Failures go to stderr, since libfabric has
 * only a number for them, and by default no log. */
#pragma once

#include "bootstrap/name.h"
#include "core/provider.h"

/* Only a stopped peer can use up this time, since one without a path fails at timeouts.peer. */
enum { CONTEXT_CLOSE_TIMEOUT_MS = 60000 };

void context_define_parameters(void);

/* `source` says where to listen, or is all zeros. Returns 0 or a negative error. */
int context_open(const struct name *source, rh_context **rh, struct name *name);

/* Tells `railhead run` or `railhead mpi`, if one of them started this process, that it uses Railhead. */
void context_announce(const struct name *name);

/* Delivers what was sent. Callbacks run meanwhile. */
void context_close(rh_context *rh);
