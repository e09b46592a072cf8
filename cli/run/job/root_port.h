/* The root is the address of rank 0, at which the ranks meet. Its port is taken from network.ports before any
 * rank starts. Each function gives a socket and the value for RAILHEAD_ROOT, which the caller frees. */
#pragma once

#include "config/settings.h"

/* For a job on this host, the socket listens on loopback, and rank 0 inherits it. */
rh_status root_listen(const struct settings *settings, int *fd, char **root, rh_error *why);

/* For a job across hosts, the socket only reserves the port. Rank 0 then listens as any rank does, on the
 * included interfaces. The root lists all their addresses, and then the name `host`. */
rh_status root_reserve(const struct settings *settings, const char *host, int *fd, char **root,
                       rh_error *why);
