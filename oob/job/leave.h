/* This leaves the job, such that no rank is ever taken for lost and none waits for another's work.
 *
 * A rank stays a full member until a parent that is itself staying has taken its goodbye in hand. The root
 * has no parent, and waits instead until the tree holds every live rank, so that all of them hear. Only then
 * are the children told, and they find new parents. */
#pragma once

#include "oob/peer/peer.h"

enum leave_phase {
    LEAVE_NOT_BEGUN,
    LEAVE_DRAINING,  /* until the user messages are acknowledged */
    LEAVE_LINGERING, /* for children that are leaving too */
    LEAVE_ASKING,    /* the parent */
    LEAVE_CLOSING,   /* the goodbye is said, and the children are hanging up */
    LEAVE_DONE,
};

struct leave {
    enum leave_phase phase;
    nanos began;
    nanos deadline;
    nanos phase_ends;
    nanos healing_ends;       /* how long a broken tree is waited for */
    const struct peer *asked; /* last, or NULL */
    bool granted;
    rh_error outcome; /* of the draining */
    struct timer timer;
};

void leave_init(struct oob *oob);

/* Something that the leaving may wait for has happened. */
void leave_progress(struct oob *oob);

/* Other ranks are leaving, so lingering a little longer may spare a hand-over. */
void leave_others_go(struct oob *oob);

void leave_take_request(struct peer *child);
void leave_granted(struct oob *oob);
