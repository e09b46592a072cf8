/* What happens with time: late acknowledgements, rails that have stalled, and peers that do not answer. Only
 * endpoints that were used lately are looked at, so an idle process is not woken. */
#pragma once

#include "base/clock.h"

#define HEALTH_TICK (50 * MILLISECOND)

struct rail;

/* For how long it may stall before it is closed, when there is no other. */
nanos health_longest_patience(const struct rail *rail);
