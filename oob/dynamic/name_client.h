/* This is the client of the name server that the `server` setting names. It stays connected, and on each new
 * session sends its URI, its values (kvs/name_changes.h) and its open lookups again. The server's own side is
 * in kvs/name_server.h and relay.h. */
#pragma once

#include "oob/peer/peer.h"

enum { SERVER_REQUEST_ID = 0 }; /* of its connect request; the runtime has no such request id */

struct name_client {
    bool calling;
    bool refuses; /* the last call failed for a cause that needs mending */
    nanos started_at;
    nanos backoff;
    char *trouble; /* why the last call failed, or NULL */
    struct timer timer;
};

void name_client_init(struct oob *oob);
void name_client_free(struct oob *oob);

/* Once the job has started. */
void name_client_start(struct oob *oob);

void name_client_answered(struct oob *oob, rh_peer number, const rh_error *why);

/* These do nothing for another peer. The second is for each new connection, and for when it asks. */
void name_client_forget_peer(struct peer *peer);
void name_client_send_clock(struct peer *peer);

/* Fails the lookups and the changes that wait for it. */
void name_client_fail_waits(struct oob *oob, const rh_error *why);

/* For a process that leaves: how long to wait for the server's answers, and what to say of those that have
 * not come. */
nanos name_client_drain_until(const struct oob *oob);
void name_client_judge_drain(const struct oob *oob, rh_error *why);
/* Fails only if values that the server was to keep are still waiting for it to be reached. */
void name_client_judge_unmet(const struct oob *oob, rh_error *why);
