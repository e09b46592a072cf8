/* The state file is a SQLite database that holds one server's records. docs/internals/name-service.md has its
 * format. One thread at a time may use it. */
#pragma once

#include "config/settings.h"
#include "oob/server/store.h"

struct state_file;

/* Opens or makes the file that the settings name, or else the default one for this port, which is 0 for any.
 * No other process can open it meanwhile. A damaged file is refused, and left as it is. */
rh_status state_file_open(const struct settings *settings, int port, struct state_file **opened,
                          rh_error *why);
void state_file_close(struct state_file *file);

const char *state_file_path(const struct state_file *file);

/* Reports every record to the store's server, and gives the directory's id and its last revision. */
rh_status state_file_read(struct state_file *file, struct store *store, uint64_t *id, uint64_t *revision,
                          rh_error *why);

/* When this succeeds, all of the transaction is on the disk. Otherwise none of it is. */
rh_status state_file_write(struct state_file *file, const struct store_transaction *transaction,
                           uint64_t revision, rh_error *why);
