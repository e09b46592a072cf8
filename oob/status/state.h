/* The top layer's view of the control plane. */
#pragma once

#include "oob/server/state.h"
#include "oob/status/dials.h"
#include "oob/status/direct_query.h"
#include "oob/status/status_server.h"
