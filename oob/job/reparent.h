/* The search for a parent, for parent_link.c. It dials a widening circle of candidates, and asks the first
 * that answers. */
#pragma once

struct oob;
struct peer;

void reparent_begin(struct oob *oob, struct peer *first);
void reparent_review(struct oob *oob);

/* Lets go of every candidate but the parent. */
void reparent_end(struct oob *oob);
