/* This is rank 0's side of joining. Every rank calls rank 0 once, so it alone knows who is missing and who
 * has come twice. It sends each caller on to its parent as soon as that has called too, and when the tree
 * holds them all, it builds the table. On other ranks these calls do nothing. */
#pragma once

#include "oob/listen/accept.h"

struct registry {
    struct rankset registered;
    struct map machines;
    char *note; /* the last caller's mistake, which may be why a rank is missing */
    struct timer timer;
    nanos start_not_before; /* the start, while a claim to a rank is being settled */
    nanos next_notice;
};

bool registry_init(struct oob *oob);

void registry_register(struct peer *peer, const Wire__Registration *registration);

/* Another process claims this peer's rank. Asked again later, it has the result of a probe. */
enum claim registry_contest(struct peer *peer);

void registry_note(struct oob *oob, const rh_error *mistake);
void registry_progress(struct oob *oob);

/* Hangs up on ranks that wait for their parents; they call again. */
void registry_shed(struct oob *oob);

/* Appends who is missing. */
void registry_explain(struct oob *oob, rh_error *why);
