/* The link over a TCP channel that came with a TLS session. */
#pragma once

#include "dataplane/link/tcp.h"

/* As tcp_link_open(). */
struct link *tls_link_open(struct poller *poller, struct record_spares *spares,
                           const struct settings *settings, const struct logger *log,
                           struct channel *channel);
