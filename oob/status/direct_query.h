/* A direct query calls the ranks that the tree has not answered for. Such calls reach those behind a stopped
 * relay, and tell a stopped rank from a dead or a cut-off one. One client owns it. */
#pragma once

#include "oob/peer/peer.h"
#include "oob/transport/connection.h"

struct direct_query {
    struct oob *oob;
    struct connection *client; /* gets the updates */
    struct rankset heard;      /* through the tree, since the last round */
    struct rankset due;
    uint32_t next; /* where to go on among those */
    struct list calls;
    size_t call_count;
    bool begun;
};

/* direct_query_free() follows even a failure. */
bool direct_query_init(struct direct_query *query, struct oob *oob, struct connection *client);
void direct_query_free(struct direct_query *query);

/* Says how the last round's calls stand, and calls those that have not been heard since. */
void direct_query_round(struct direct_query *query);

/* Passes a packed report on to the client. */
void direct_query_pass(const struct direct_query *query, const uint8_t *report, size_t length);
