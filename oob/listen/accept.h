/* This runs the callee's side of handshakes. A caller costs a socket and a small buffer until it has proven
 * the key, and changes nothing else. */
#pragma once

#include "oob/peer/peer.h"

/* What becomes of a new process's claim to a name that another has. */
enum claim { CLAIM_GRANTED, CLAIM_PENDING, CLAIM_DUPLICATE };

struct callers {
    struct list all; /* oldest first */
    size_t count;
    struct timer deadline;
    uint64_t strays;
    nanos next_complaint;
    uint64_t last_complaint; /* a hash of it */
    unsigned complaints;
};

void callers_init(struct oob *oob);
void callers_free(struct oob *oob);

/* Whether another may be accepted, after dropping those that have had their chance if need be. */
bool callers_have_room(struct oob *oob);

/* Whether calls may have to wait long for an answer, although this process is running. */
bool callers_overload(const struct oob *oob);

/* Takes over a socket that came in by this device, which is NULL if the listener is bound to none. */
void caller_accept(struct oob *oob, struct socket *socket, const struct interface *device);

/* Descriptors have run out: lets go of what can be spared, and asks the data plane to do the same. */
void callers_make_room(struct oob *oob);

/* Warns of a refusal, unless callers have lately filled the log. */
void callers_complain(struct oob *oob, const rh_error *why);
