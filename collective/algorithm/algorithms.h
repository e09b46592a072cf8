/* The algorithms, and the choice among them. docs/internals/collectives.md has their costs. */
#pragma once

#include "collective/algorithm/lane.h"

/* Recursive doubling, with which every collective opens. It compares the members' signatures, and does the
 * whole of a small collective on the way. */
extern const struct algorithm opening;
bool opening_is_enough(const struct collective *collective, int size);

/* These follow the opening of a larger one. */
extern const struct algorithm halving_doubling;   /* allreduce, reduce, broadcast */
extern const struct algorithm doubling_allgather; /* with even blocks */
extern const struct algorithm direct_reduction;   /* allreduce, reduce-scatter */
extern const struct algorithm direct_exchange;    /* gather, allgather, scatter */
extern const struct algorithm bruck_alltoall;     /* with even blocks */
extern const struct algorithm pairwise_alltoall;

/* The doubling steps of an allgather, in which a rank sends and receives the blocks of some ranks. `to` and
 * `from` are -1 where it does not. */
struct doubling_step {
    int to;
    int from;
    struct span sent; /* both spans count ranks */
    struct span received;
};

/* False after the last step. */
bool doubling_step(const struct run *run, int step, struct doubling_step *found);
