/* This process's own card and URI, from what it listens on. */
#pragma once

#include <railhead.h>

struct oob;
struct peer;

/* Called again, it makes the card's next edition. */
rh_status advert_make(struct oob *oob, rh_error *why);

/* Sends the card in a letter, if the peer may lack some of it. */
void advert_send(struct peer *peer);
