/* An endpoint's state, for people to read. */
#pragma once

#include "dataplane/core/endpoint.h"

void dump_endpoint(const struct endpoint *endpoint, struct text *text);
