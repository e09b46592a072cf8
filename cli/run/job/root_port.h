/* Where the ranks meet. The port is taken before any rank starts, and lies within network.ports. Each
 * function gives a socket and the value for RAILHEAD_ROOT, which the caller frees. */
#pragma once

#include "config/settings.h"

/* For a job on this host: a socket that listens on loopback, for rank 0 to inherit. */
rh_status root_listen(const struct settings *settings, int *fd, char **root, rh_error *why);

/* For a job across hosts: a socket that only keeps the port from others. Rank 0 then listens as any rank
 * does, on the included interfaces and no others. The root has all their addresses, and last the name
 * `host`. */
rh_status root_reserve(const struct settings *settings, const char *host, int *fd, char **root,
                       rh_error *why);
