/* The Railhead context behind an endpoint: its key and name, and its end. Failures go to stderr, since
 * libfabric has only a number for them, and by default no log. */
#pragma once

#include "name.h"
#include "provider.h"

void context_define_parameters(void);

/* Returns 0 or a negative libfabric error. */
int context_open(rh_context **rh, struct name *name);

/* Delivers what was sent. Callbacks run meanwhile. */
void context_close(rh_context *rh);
