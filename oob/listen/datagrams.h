/* The control transports besides TCP: a demultiplexer on a UDP socket and one on a queue pair, as far as the
 * `control` setting asks for them. Their callers are greeted like any other. */
#pragma once

#include "oob/transport/datagram/demux.h"

struct oob;

void datagrams_init(struct oob *oob);

/* These two open nothing unless it is asked for. The first takes the listeners' port, and returns 0 or a
 * negated errno. */
int datagrams_open_udp(struct oob *oob);

/* A host that lacks the fabric goes on without it, if the setting names anything else. */
rh_status datagrams_open_ud(struct oob *oob, rh_error *why);

void datagrams_free(struct oob *oob);
