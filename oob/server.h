/* A member's side of the `server` setting. It keeps in touch with that process for as long as it lives, and
 * each time that they meet, enters its URI and all its values there and asks its open questions again. The
 * server's own side is in directory.h and relay.h. */
#pragma once

#include "oob/timer.h"
#include "oob/values.h"
#include "proto/control.pb-c.h"

struct oob;
struct peer;

enum { SERVER_TICKET = 0 }; /* of its introduction; the runtime has no such ticket */

struct server {
    struct peer *peer; /* NULL while it is not met */
    bool calling;
    bool refuses;     /* the last call failed for a cause that needs mending */
    bool behind;      /* it has yet to acknowledge a change to the values */
    uint64_t entered; /* where the last change ends in the flow to it */
    nanos backoff;
    char *trouble; /* why the last call failed, or NULL */
    struct timer timer;
    struct questions lookups;
};

void server_init(struct oob *oob);
void server_free(struct oob *oob);

/* Once the job has started. */
void server_start(struct oob *oob);

void server_answered(struct oob *oob, rh_peer number, const rh_error *why);

/* Does nothing for another peer. */
void server_forget_peer(struct peer *peer);

/* Passes on a change to one of this process's values. The server has it once so much of its flow is
 * acknowledged. While it is not met, nothing is sent. */
uint64_t server_enter(struct oob *oob, const Wire__Value *value);

/* Whether values that are to outlive this process are still on their way to this peer. */
bool server_awaits_values(const struct peer *peer);

/* Whether values are to outlive this process; and whether some change to them waits for the server to be met.
 */
bool server_keeps_values(const struct oob *oob);
bool server_lacks_values(const struct oob *oob);

/* Does nothing for another peer. */
void server_take_receipt(const struct peer *peer);
