/* Who gets in: what a dialler says of itself, and how a callee judges that. Both happen only once the other
 * side has proven the key. */
#pragma once

#include "oob/dial.h"

enum { HELD_MAX = 256 };

struct admission {
    Wire__Reply reply;
    rh_error why;
    struct dial *dial; /* if accepted: the one that now holds the connection */
};

/* The result points into `held` and the control plane. */
Wire__Hello admit_hello(struct dial *dial, uint64_t id, struct way way, uint64_t held[HELD_MAX]);

void admit_judge(struct oob *oob, const Wire__Hello *hello, struct way way, struct admission *admission);

/* For the dialler, after an acceptance and after a lasting refusal. */
void admit_learn(struct peer *peer, const Wire__Answer *answer);
void admit_refused(struct dial *dial, const Wire__Answer *answer);
