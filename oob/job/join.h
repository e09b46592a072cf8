/* To join the job, a rank registers with the root, attaches to the parent that the root names, and waits for
 * the address table to come down the tree. The root's side is in registry.h. */
#pragma once

#include "oob/peer/peer.h"

enum join_phase { JOIN_NOT_BEGUN, JOIN_REGISTERING, JOIN_GATHERING, JOIN_DONE, JOIN_FAILED };

struct join {
    enum join_phase phase;
    bool rereads; /* the root's URI, from where the bootstrap method has it */
    nanos began;
    nanos next_warning;
    struct timer timer;
    struct oob_host_load load;
};

void join_init(struct oob *oob);

/* Whether the root's URI may still be an earlier run's, so that no refusal is final. */
bool join_doubts_root(const struct oob *oob);

/* Tells the runtime, if it waits for the answer. */
void join_fail(struct oob *oob, const rh_error *why);

void join_connected(struct peer *peer);
void join_take_redirect(struct peer *root, const Wire__Redirect *redirect);
void join_take_table(struct oob *oob, ProtobufCBinaryData table);
void join_send_table(struct peer *child);
