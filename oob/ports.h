/* Where to listen: which of the host's addresses, and one port that is free on them all. For listen.c. */
#pragma once

#include "oob/address.h"

#include <railhead.h>

struct oob;

enum { ADDRESSES_MAX = 24 };

struct addresses {
    size_t count;
    struct address items[ADDRESSES_MAX];
};

/* Binds, or takes over the launcher's socket, and gives each listener to listening_add(). It fills
 * `addresses`, which starts empty, with those at which this process can then be called. */
rh_status ports_open(struct oob *oob, struct addresses *addresses, rh_error *why);
