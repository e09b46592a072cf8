/* A fence is a barrier that exchanges published values. Contributions go up the tree with the values, and
 * once every live rank has arrived, the root sends a release down with all of them.
 *
 * Every rank keeps the last release, and neighbours that attach bring each other up to date. A rank that has
 * a release no longer counts as having arrived at that fence, so a new root cannot decide it a second time
 * before it has heard of the first.
 *
 * A rank that calls a fence and leaves before its end says so with its goodbye (membership.h), and is not
 * missed until the next. */
#pragma once

#include "oob/peer/peer.h"

struct fence {
    uint64_t ended;
    struct blob *release; /* the last, as a packed message */
    struct rankset lost;  /* these two according to it */
    struct rankset left;
    struct rankset missed; /* those of both that it was the first to name */

    bool entered; /* the next, by this rank */
    struct rankset arrived;
    struct rankset reported;
    nanos partial_due; /* when to speak of a fence that is not complete */
    struct timer timer;
};

bool fence_init(struct oob *oob);

/* Tells the runtime, if it waits. */
void fence_fail(struct oob *oob, const rh_error *why);

/* For a new neighbour, which has seen so many fences end. */
void fence_catch_up(struct peer *peer, uint64_t ended);

/* For a new parent. */
void fence_report_again(struct oob *oob);

/* Tells the parent at once who has arrived, with the values that it lacks. */
void fence_report(struct oob *oob);

/* A goodbye may end the fence by whichever way it travels, so all who will hear it get the values first. The
 * parent has them already. */
void fence_hand_on(struct oob *oob);

void fence_take_contribution(struct peer *peer, const Wire__Contribution *contribution);

/* `source` is NULL at the root that decides. */
void fence_take_release(struct oob *oob, struct peer *source, Wire__Release *release);
