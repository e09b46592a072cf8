/* This attaches a rank to a parent in the tree, notices when that has stopped, and finds another. The lowest
 * live rank is the root and has none. A rank that finds nobody above it takes over as the root if it has
 * proof that they are dead, or a majority below it; otherwise it is the one that is cut off.
 *
 * Any rank may adopt a higher one. It may adopt a lower one only while it is itself connected to the root,
 * and not through that rank. So there is no lasting cycle, and a cut between two hosts is routed around. */
#pragma once

#include "oob/job/tree.h"

struct parent_link {
    struct peer *parent; /* NULL at the root and during a search */
    uint32_t ancestors[TREE_DEPTH_MAX];
    size_t depth; /* of the ranks above this one, in `ancestors` from the top down */
    bool rooted;
    unsigned unanswered; /* heartbeats */
    struct timer heartbeat;

    bool searching;
    struct rankset candidates;
    struct peer *asked;   /* the candidate whose answer is out */
    struct peer *avoided; /* a parent that stopped */
    nanos asked_at;
    nanos began;
    nanos heard; /* from the last parent */
    nanos widen_at;
    uint32_t breadth; /* how many candidates to try at once */
    struct timer timer;
};

bool parent_link_init(struct oob *oob);

/* Begins a search, with `first` if that is not NULL. */
void parent_link_seek(struct oob *oob, struct peer *first);

/* Ends all search and all need of a parent. */
void parent_link_stop(struct oob *oob);

bool parent_link_may_adopt(const struct oob *oob, uint32_t rank);

/* To one child, or with NULL to all. */
void parent_link_send_ancestors(struct oob *oob, struct peer *child);

void parent_link_take_ancestors(struct peer *peer, const Wire__Ancestors *ancestors);
void parent_link_take_reject(struct peer *peer);
void parent_link_take_pong(struct peer *peer);
void parent_link_disconnected(struct peer *peer);

/* ---- The search, in reparent.c ---- */

void reparent_begin(struct oob *oob, struct peer *first);
void reparent_review(struct oob *oob);
/* Lets go of every candidate but the parent. */
void reparent_end(struct oob *oob);
