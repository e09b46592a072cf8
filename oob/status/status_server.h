/* Answers `railhead status`. A visitor asks one rank, which answers for itself, sends the question through
 * the tree (tree_query.c), and calls directly on those that the tree did not reach the last time
 * (direct_query.h). The visitor sets the pace and keeps the answers, so nothing here waits for a rank.
 *
 * Being asked changes nothing: it makes no peer, and leads to no event or verdict. */
#pragma once

#include "oob/core/timer.h"
#include "proto/control.pb-c.h"
#include "proto/status.pb-c.h"

struct greeting;
struct oob;
struct peer;

struct desk {
    struct list visitors;
    uint64_t last_visitor;
    struct socket *door; /* NULL if there is none */
    struct timer reopen; /* after a pause for want of descriptors */
};

void desk_init(struct oob *oob);
void desk_free(struct oob *oob);

/* Lets this user's processes on this host ask without the key. A process runs on if it cannot. */
void desk_open_door(struct oob *oob);

/* For a caller that has proven the key. It takes the greeting's socket, or leaves it to be closed. */
void desk_greet(struct oob *oob, struct greeting *greeting, const Wire__Hello *hello);

/* Hangs up on the visitors that came in by a key that has been withdrawn. */
void desk_review_keys(struct oob *oob);

/* This rank's packed report, or NULL if memory ran out. */
struct blob *desk_report(struct oob *oob);

/* A report has come back through the tree. */
void desk_take_report(struct oob *oob, const Wire__Sweep *sweep);

/* ---- tree_query.c ---- */

void sweep_begin(struct oob *oob, uint64_t visitor);
void sweep_take_question(struct peer *peer, const Wire__Sweep *sweep);
void sweep_take_report(struct oob *oob, const Wire__Sweep *sweep);
