/* Who gets in: what a dialler says of itself, and how a callee judges that. Both happen only once the other
 * side has proven the key. */
#pragma once

#include "oob/dial/dial.h"

enum { HELD_MAX = 256 };

/* Of a new process, to a name that another has. */
enum claim { CLAIM_GRANTED, CLAIM_PENDING, CLAIM_TWIN };

struct admission {
    Wire__Reply reply;
    rh_error why;
    struct dial *dial; /* if accepted: the one that now holds the connection */
};

/* The result points into `held` and the control plane. */
Wire__Hello admit_hello(struct dial *dial, uint64_t id, struct way way, uint64_t held[HELD_MAX]);

void admit_judge(struct oob *oob, const Wire__Hello *hello, struct way way, struct admission *admission);

/* The result points into `admission` and the control plane. */
Wire__Answer admit_answer(struct oob *oob, const Wire__Hello *hello, struct way way,
                          struct admission *admission);

/* Whether the peer was met anew while this answer was on its way. */
bool admit_is_outdated(const struct peer *peer, const Wire__Answer *answer);

/* For the dialler, after an acceptance and after a lasting refusal. */
void admit_learn(struct peer *peer, const Wire__Answer *answer);
void admit_refused(struct dial *dial, const Wire__Answer *answer);
