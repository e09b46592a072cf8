/* A member's side of the `server` setting. It keeps in touch with that process for as long as it lives, and
 * each time that they meet, enters its URI and its values (name_changes.h) there and asks its open questions
 * again. The server's own side is in name_server.h and relay.h. */
#pragma once

#include "oob/core/timer.h"
#include "proto/control.pb-c.h"

struct oob;
struct peer;

enum { SERVER_TICKET = 0 }; /* of its introduction; the runtime has no such ticket */

struct server {
    bool calling;
    bool refuses; /* the last call failed for a cause that needs mending */
    nanos started_at;
    nanos backoff;
    char *trouble; /* why the last call failed, or NULL */
    struct timer timer;
};

void server_init(struct oob *oob);
void server_free(struct oob *oob);

/* Once the job has started. */
void server_start(struct oob *oob);

void server_answered(struct oob *oob, rh_peer number, const rh_error *why);

/* These do nothing for another peer. The second is for each new connection, and for when it asks. */
void server_forget_peer(struct peer *peer);
void server_send_clock(struct peer *peer);

/* Fails the lookups and the changes that wait for it. */
void server_fail_waits(struct oob *oob, const rh_error *why);

/* For a process that leaves: how long to wait for the server's answers, and what to say of those that have
 * not come. */
nanos server_drain_until(const struct oob *oob);
void server_judge_drain(const struct oob *oob, rh_error *why);
