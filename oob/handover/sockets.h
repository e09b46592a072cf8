/* This opens authenticated connections for the application's own protocols. Each is dialled like a rail, and
 * then forgotten: nothing here replaces one that breaks. */
#pragma once

#include "oob/dial/dial.h"

struct sockets {
    struct dial dial;
    struct list requests; /* oldest first */
    struct timer timer;
};

/* NULL after oob_out_of_memory(). */
struct dial *sockets_dial(struct peer *peer);

bool sockets_are_taken(const struct peer *peer);
void sockets_adopt(struct peer *peer, struct socket *socket, bool dialled);

/* These do nothing if no socket was ever asked for. */
void sockets_progress(struct peer *peer);
void sockets_fail(struct peer *peer, const rh_error *why);
void sockets_free(struct peer *peer);
