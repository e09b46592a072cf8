/* This is the store that keeps a server's records in its state file. */
#pragma once

#include "cli/serve/state_file.h"

/* Takes over the file. */
struct store *file_store_new(struct state_file *file, struct event_base *loop);
