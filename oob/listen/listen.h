/* The listening sockets, all on one port, and the card and URI that name them. */
#pragma once

#include "oob/core/timer.h"
#include "proto/control.pb-c.h"

struct oob;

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
