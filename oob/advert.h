/* What this process tells others of where it listens: its own card, and its URI. For listen.c. */
#pragma once

#include "oob/ports.h"

/* Sets listening.card and listening.uri. */
rh_status advert_make(struct oob *oob, struct addresses *addresses, rh_error *why);
