/* Direct calls on the ranks that the tree has not answered for. They reach those behind a stopped relay, and
 * tell a stopped rank from a dead or a cut-off one. One visitor owns it. */
#pragma once

#include "oob/core/rankset.h"
#include "oob/transport/connection.h"

struct oob;

struct canvass {
    struct oob *oob;
    struct connection *visitor; /* gets the updates */
    struct rankset heard;       /* through the tree, since the last round */
    struct rankset due;
    uint32_t next; /* where to go on among those */
    struct list calls;
    size_t call_count;
    bool begun;
};

/* canvass_free() follows even a failure. */
bool canvass_init(struct canvass *canvass, struct oob *oob, struct connection *visitor);
void canvass_free(struct canvass *canvass);

/* Says how the last round's calls stand, and calls those that have not been heard since. */
void canvass_round(struct canvass *canvass);

/* Passes a packed report on to the visitor. */
void canvass_pass(const struct canvass *canvass, const uint8_t *report, size_t length);
