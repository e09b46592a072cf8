/* Some launchers tell only which host rank 0 is on. All ranks then work out the same few ports there. Rank 0
 * takes the first that is free, the others call them all, and the handshake tells who has answered. */
#pragma once

#include "oob/bootstrap/bootstrap.h"

/* `launch` tells this launch from others on that host. It decides the ports, and ends the job's name, so that
 * launches which do get the same ports cannot be mistaken for each other. The name begins with the setting
 * `job`, or else with `kind`. If the job is local, `host` is not used. */
rh_status derived_ports_prepare(const struct settings *settings, const char *host, const char *kind,
                                const char *launch, struct job_info *info, rh_error *why);
