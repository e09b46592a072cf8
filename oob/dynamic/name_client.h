/* This is the client of the name server that the `server` setting names. It stays connected, and on each new
 * session registers, and sends its values (kvs/name_changes.h) and its open questions again. It moves to
 * another server (server_list.h) when one that shares its directory falls silent. The server's own side is in
 * oob/server/ and relay.h. */
#pragma once

#include "oob/peer/peer.h"

enum { SERVER_REQUEST_ID = 0 }; /* of its connect request; the runtime has no such request id */

struct name_client {
    bool calling;
    bool registered;
    bool refuses;     /* the last call failed for a cause that needs mending */
    bool has_choices; /* of servers: it is calling one of several, or has one that shares its directory */
    uint64_t meetings;
    unsigned moves; /* since a server was last heard */
    nanos started_at;
    nanos backoff;
    nanos due;     /* for the next call or survey */
    char *trouble; /* why there is no server to use, or NULL */
    struct timer timer;

    nanos start_began; /* NEVER unless the runtime has yet to hear that the job has started */
    struct timer start_timer;
};

void name_client_init(struct oob *oob);
void name_client_free(struct oob *oob);

/* Once the job has started. The runtime hears of that when the server has granted this process its name, or
 * turns out to be away. */
void name_client_start(struct oob *oob);

/* Tells the runtime how the start has ended. False if it knows already. */
bool name_client_end_start(struct oob *oob, const rh_error *why);

void name_client_answered(struct oob *oob, rh_peer number, const rh_error *why);

/* These do nothing for another peer. The second is for each new connection, and for when it asks. */
void name_client_forget_peer(struct peer *peer);
void name_client_send_clock(struct peer *peer);
void name_client_hear(struct peer *peer);
void name_client_take_registered(struct peer *peer, const Wire__Failure *answer);
void name_client_take_heartbeat(struct peer *peer, const Wire__Failure *heartbeat);

/* Fails the questions and the changes that wait for it. */
void name_client_fail_waits(struct oob *oob, const rh_error *why);

/* For a process that leaves: how long to wait for the server's answers, and what to say of those that have
 * not come. */
nanos name_client_drain_until(const struct oob *oob);
void name_client_judge_drain(const struct oob *oob, rh_error *why);
/* Fails only if values that the server was to keep are still waiting for it to be reached. */
void name_client_judge_unmet(const struct oob *oob, rh_error *why);
