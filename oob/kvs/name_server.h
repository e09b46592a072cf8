/* The name server holds values, by name alone, for the processes that have it as their `server`. An entry
 * goes with its owner's session, unless it is kept. Of several under one name, the latest counts.
 *
 * Each change gets a stamp: the time when it was made, put on the server's clock by way of a reading of the
 * member's. If that reading is later than the change, the stamp can only err towards the present. A change
 * that seems to be out of date waits for such a reading, so it never loses to one that was applied before it
 * was made. No two clocks need agree. */
#pragma once

#include "oob/kvs/publishers.h"

enum { NAME_SERVER_BYTES_MAX = 256 * 1024 * 1024, TOMBSTONES_MAX = 65536 };

/* A member's clock, and the server's when that reading came. */
struct clock_reading {
    nanos theirs;
    nanos own;
};

struct name_server {
    struct map topics;
    size_t bytes;
    struct publishers publishers;
    struct list tombstones; /* topics whose kept value was withdrawn, oldest first */
    size_t tombstone_count;
    nanos horizon; /* the latest stamp among those that were dropped */
};

void name_server_init(struct oob *oob);
void name_server_free(struct oob *oob);

/* NULL if there is none. */
const Wire__Value *name_server_find(const struct oob *oob, const char *name);

void name_server_take_clock(struct peer *member, nanos theirs);

/* Applies a change or refuses it, and answers. False if it has to come again. */
bool name_server_take_entry(struct peer *member, const Wire__Entry *wire);

/* Withdraws its entries. */
void name_server_forget_peer(struct peer *peer);
