/* Where to listen, and one port that is free there. That is the wildcard, so that a process can be called at
 * whatever address its host has or comes to have, unless the job stays on this host or the network settings
 * leave something out. For listen.c. */
#pragma once

#include <railhead.h>

struct oob;

/* Binds, or takes over the launcher's socket, and gives each listener to listening_add(). */
rh_status ports_open(struct oob *oob, rh_error *why);

/* Adds the listeners that new interfaces need. */
void ports_extend(struct oob *oob);
