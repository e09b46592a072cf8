/* The values that a process holds for those that have it as their `server`, by name alone. An entry goes with
 * its owner's association, unless it is kept. Of several under one name, the latest counts. */
#pragma once

#include "base/map.h"
#include "proto/control.pb-c.h"

struct oob;
struct peer;

struct directory {
    struct map topics;
    size_t bytes;
};

void directory_free(struct oob *oob);

/* NULL if there is none. */
const Wire__Value *directory_find(const struct oob *oob, const char *name);

void directory_take_entry(struct peer *owner, const Wire__Entry *wire);

/* Withdraws its entries. */
void directory_forget_peer(struct peer *peer);
