/* The butterfly is the pattern by which most algorithms communicate, and it defines the order of every
 * reduction.
 *
 * It has a power of two of nodes. If there are more members than that, each of the first few nodes stands for
 * two neighbouring ranks: the even one is folded into the odd one, which acts for both. At level L, a node
 * pairs with the one whose number differs in bit L. So a reduction first combines the folded pairs, then
 * neighbouring nodes, then neighbouring pairs of nodes, and so on. */
#pragma once

#include <stdbool.h>

struct butterfly {
    int levels;
    int pairs; /* nodes that stand for two ranks */
};

static inline struct butterfly butterfly_of(int size)
{
    int levels = 31 - __builtin_clz((unsigned)size);
    return (struct butterfly){levels, size - (1 << levels)};
}

static inline bool butterfly_is_paired(struct butterfly butterfly, int rank)
{
    return rank < 2 * butterfly.pairs;
}

static inline bool butterfly_is_folded(struct butterfly butterfly, int rank)
{
    return butterfly_is_paired(butterfly, rank) && rank % 2 == 0;
}

static inline int butterfly_node(struct butterfly butterfly, int rank)
{
    return butterfly_is_paired(butterfly, rank) ? rank / 2 : rank - butterfly.pairs;
}

/* The lowest rank of a node. One node past the last gives the team's size. */
static inline int butterfly_first_rank(struct butterfly butterfly, int node)
{
    return node < butterfly.pairs ? 2 * node : node + butterfly.pairs;
}

/* The rank that acts for the node with which a rank's node pairs at this level. */
static inline int butterfly_partner(struct butterfly butterfly, int rank, int level)
{
    return butterfly_first_rank(butterfly, (butterfly_node(butterfly, rank) ^ 1 << level) + 1) - 1;
}

/* Whether two ranks ever talk to each other. */
static inline bool butterfly_connects(struct butterfly butterfly, int one, int other)
{
    unsigned difference = (unsigned)(butterfly_node(butterfly, one) ^ butterfly_node(butterfly, other));
    if (butterfly_is_folded(butterfly, one) || butterfly_is_folded(butterfly, other))
        return !difference && one != other;
    return __builtin_popcount(difference) == 1;
}
