/* This sends changes of this process's values to its server, which answers each in order. Whenever the two
 * meet anew, the latest change of each name is sent again, with what the server needs to know it for a repeat
 * and to place it among other members' changes (server/changes.c). */
#pragma once

#include "oob/peer/peer.h"

/* The latest change of one name, which lives inside that value, or a conditional change that awaits its
 * answer. The value's version is its number. */
struct change {
    struct list node; /* in changes.current, unless it is never to be sent again */
    const Wire__Value *value;
    nanos made_at;
    nanos stamp; /* from the answer of this directory, or 0 */
    bool sent;
    bool answered;
    bool may_be_at_server; /* this change of the name, or an earlier one */
    bool conditional;
    bool held_back; /* it was not sent again, since a conditional change may have replaced it */
};

struct changes {
    struct list current; /* oldest first, as are the waiters */
    struct list waiters;
    struct list conditions;
    uint64_t last_made;
    uint64_t last_answered;
    size_t in_flight;   /* since the server was last met */
    uint64_t directory; /* that gave the stamps */
    rh_error refusal;   /* the first that no waiter has heard of */
};

/* Whether this process has a server; and whether its values are to outlive it there. */
bool server_is_wanted(const struct oob *oob);
bool server_keeps_values(const struct oob *oob);

void changes_free(struct oob *oob);

/* Its value has just been published or withdrawn. */
void change_make(struct oob *oob, struct change *change);

/* Whether a conditional change of that name awaits its answer. */
bool changes_may_win(const struct oob *oob, const char *name);

/* A server with this directory has been met. */
void changes_send_all(struct oob *oob, uint64_t directory);

/* These two do nothing for a peer that is not the server. */
void changes_take_result(struct peer *peer, const Wire__EntryResult *result);
void changes_take_replaced(struct peer *peer, const Wire__EntryResult *notice);

/* A conditional change that has been sent may have succeeded, so it waits on unless the control plane fails.
 */
void changes_fail_waiters(struct oob *oob, const rh_error *why);

/* Whether the server, met or not, owes an answer. */
bool changes_are_unanswered(const struct oob *oob);
