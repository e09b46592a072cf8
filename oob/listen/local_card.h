/* This process's own card and URI, from what it listens on. */
#pragma once

#include <railhead.h>

struct oob;

/* Called again, it makes the card's next edition. */
rh_status local_card_make(struct oob *oob, rh_error *why);
