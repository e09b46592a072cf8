/* This finds paths that silently drop large packets, as in RFC 4821. The first message of a handshake is a
 * full segment and a short one, each way. If only the short one arrives, the path is tried again with smaller
 * segments. So no connection is handed over that would stall on its first large write. */
#pragma once

#include "oob/peer/peer.h"

struct candidate;

#define MTU_ADVICE "(an MTU on the way is probably smaller than the interfaces')"

struct path_mtu {
    struct list node;
    struct connect_params params;
    nanos expires;
    bool confirmed;
};

/* Sets the segment size for the next attempt. */
void mtu_choose(struct candidate *candidate);

/* Segments of this size do not get through. False if there is none smaller to try. */
bool mtu_lower(struct candidate *candidate, size_t lost);

/* The attempt has got through, and the user hears of it if that took smaller segments. */
void mtu_confirm(struct candidate *candidate);
