/* The listening sockets, all on one port, and the card and URI that name them. */
#pragma once

#include "oob/peer/peer.h"

void listening_init(struct oob *oob);
rh_status listening_start(struct oob *oob, rh_error *why);

/* Takes over the socket, also on failure. `device` is the one that it is bound to, or NULL. Returns 0 or a
 * negated errno. */
int listening_add(struct oob *oob, struct socket *socket, const struct interface *device);

bool listening_has(const struct oob *oob, const struct address *address, const struct interface *device);

/* After the interfaces have changed: listens on the new ones, and no longer on those that are gone. */
void listening_update(struct oob *oob);

/* Whether there is a listener for this address, and whether all are on loopback. */
bool listening_covers(const struct oob *oob, const struct address *address);
bool listening_is_private(const struct oob *oob);

/* Whether other hosts may be let near it at all. */
bool listening_may_be_public(const struct oob *oob);
#define NO_KEY_ADVICE                                                                                        \
    "without a key; run `railhead keygen --install`, or set key_file or RAILHEAD_KEY, or set `security: "    \
    "none`"

void listening_stop(struct oob *oob);
void listening_free(struct oob *oob);

/* Binds, or takes over the launcher's socket, and gives each listener to listening_add(). */
rh_status ports_open(struct oob *oob, rh_error *why);
/* Adds the listeners that new interfaces need. */
void ports_extend(struct oob *oob);

/* These open nothing unless `control` asks for it. The first takes the listeners' port, and returns 0 or a
 * negated errno. A host that lacks the fabric goes on without it, if the setting names anything else. */
int datagrams_open_udp(struct oob *oob);
rh_status datagrams_open_ud(struct oob *oob, rh_error *why);

/* Called again, it makes the card's next edition. */
rh_status local_card_make(struct oob *oob, rh_error *why);
