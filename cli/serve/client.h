/* What `railhead publish`, `lookup` and `list` share: their options, and a session with the server. */
#pragma once

#include "cli/serve/session.h"

struct client_options {
    const char *file;
    const char *server;
    const char *timeout;
};

/* clang-format off */
#define CLIENT_FLAGS(options)                                                                                \
    {"server", 's', "ADDRESS", "host:port or a URI, in place of the setting `server`",                       \
     .text = &(options)->server},                                                                            \
    {"config", 'c', "FILE", "the settings, in place of RAILHEAD_CONFIG", .text = &(options)->file},          \
    {"timeout", 't', "SECONDS", "how long to wait for the answer; 10 by default", .text = &(options)->timeout}
/* clang-format on */

/* No value has this version, so a watch that has seen it is answered at once. */
#define NO_SUCH_VERSION UINT64_MAX

/* Returns its argument, or exits if that is no name. */
const char *client_check_name(const char *name);

/* Exits if the process cannot start. */
rh_context *client_open(struct client_options *options, bool keeps);

/* Waits for an operation whose start gave result->status. The server answers at once, unless the operation
 * `waits` for a value. */
rh_status client_finish(rh_context *rh, const struct client_options *options, rh_request *request, bool waits,
                        rh_result *result);

/* Returns EXIT_FAILURE. */
int client_report(const rh_result *result);
