/* The link from a process to itself: what is written to it is read from it. So operations on oneself run
 * through the same code as all others. Nobody watches it; its endpoint reads it after each write. */
#pragma once

#include "dataplane/link/link.h"

/* NULL if memory ran out. */
struct link *self_link_open(void);
