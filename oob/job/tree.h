/* This tracks a rank's children, and which ranks lie below each. The tree starts as a heap of the ranks, but
 * nothing relies on that shape. A rank may attach to any other, and routes follow from what children report.
 * The view upwards is in parent_link.h. */
#pragma once

#include "oob/peer/peer.h"

enum { TREE_DEPTH_MAX = 64 };

struct child {
    struct list node;
    struct peer *peer;
    struct rankset below;   /* with itself */
    struct rankset arrived; /* those of them that are at the next fence */
    bool asks_to_leave;
};

struct tree {
    uint32_t radix;
    struct list children;
    struct rankset below;    /* the live ranks that this one can route down to, with itself */
    struct rankset reported; /* what the parent takes that to be */
    nanos silence;           /* of the children lost since the last report */
    struct timer timer;
    Wire__Waiting *waiting; /* the root's last word on whom everybody waits for, or NULL */
};

bool tree_init(struct oob *oob);
void tree_free(struct oob *oob);

bool ranks_include(const uint32_t *ranks, size_t count, uint32_t rank);

/* A rank's parent in the heap that the tree starts as. */
uint32_t tree_first_parent(const struct oob *oob, uint32_t rank);

/* NULL if the rank is not below this one. */
struct peer *tree_child_towards(const struct oob *oob, rh_peer rank);

/* To every child but `except`, which may be NULL. */
void tree_send_down(struct oob *oob, const Wire__Message *message, const struct peer *except);

/* After a change of children, parent or membership: lets all that depends on them catch up. */
void tree_changed(struct oob *oob);

/* Tells a new parent all that is below. */
void tree_report(struct oob *oob);

void tree_take_attach(struct peer *peer, const Wire__Attach *attach);
void tree_take_resync(struct peer *peer);
void tree_take_subtree(struct peer *peer, const Wire__Subtree *subtree);

/* Does nothing if the peer is no child. */
void tree_remove_child(struct peer *peer, nanos silence);

/* ---- Reports from the top, in progress_report.c. Fence 0 is the join. ---- */

void tree_announce_waiting(struct oob *oob, uint64_t fence, const struct rankset *ranks, const char *note);
void tree_send_waiting(struct peer *peer);
void tree_take_waiting(struct oob *oob, const Wire__Waiting *waiting);

/* These append "waiting for ranks 2 and 5". The first is false if the root has said nothing of this fence. */
bool tree_explain_waiting(const struct oob *oob, uint64_t fence, rh_error *why);
void tree_describe_waiting(const struct rankset *ranks, const char *note, rh_error *why);

/* All ranks below this one fail with it. */
void tree_send_failure(struct oob *oob, const rh_error *cause);
void tree_take_failure(struct peer *peer, const Wire__Failure *failure);
