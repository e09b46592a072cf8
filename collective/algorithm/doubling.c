/* The steps of recursive doubling: fold the pairs, exchange at each level of the butterfly, and unfold. */
#include "collective/algorithm/algorithms.h"

/* The ranks whose contributions a rank has before this level. */
static struct span ranks_before(struct butterfly butterfly, int rank, int level)
{
    int node = butterfly_node(butterfly, rank) >> level << level;
    int first = butterfly_first_rank(butterfly, node);
    return (struct span){(size_t)first,
                         (size_t)(butterfly_first_rank(butterfly, node + (1 << level)) - first)};
}

static struct doubling_step one_way(const struct run *run, bool sends, struct span ranks)
{
    int other = run->rank ^ 1;
    return (struct doubling_step){sends ? other : -1, sends ? -1 : other, ranks, ranks};
}

bool doubling_step(const struct run *run, int step, struct doubling_step *found)
{
    struct butterfly butterfly = run->butterfly;
    bool paired = butterfly_is_paired(butterfly, run->rank);
    bool folded = butterfly_is_folded(butterfly, run->rank);
    int level = step - paired;
    int levels = folded ? 0 : butterfly.levels;
    if (level < 0) {
        *found = one_way(run, folded, (struct span){(size_t)run->rank & ~(size_t)1, 1});
    } else if (level < levels) {
        int partner = butterfly_partner(butterfly, run->rank, level);
        *found = (struct doubling_step){partner, partner, ranks_before(butterfly, run->rank, level),
                                        ranks_before(butterfly, partner, level)};
    } else if (level == levels && paired) {
        *found = one_way(run, !folded, (struct span){0, (size_t)run->size});
    } else {
        return false;
    }
    return true;
}

static struct plan plan(const struct run *run)
{
    (void)run;
    return (struct plan){.segments = 1};
}

static bool step(struct lane *lane)
{
    const struct run *run = lane->run;
    uint8_t *output = run->collective.output;
    size_t block = run->collective.length;
    struct doubling_step next;
    if (lane->step == 0)
        copy_unless_same(output + (size_t)run->rank * block, run->collective.input, block);
    if (!doubling_step(run, lane->step, &next))
        return false;
    if (next.to >= 0)
        lane_send(lane, next.to, output + next.sent.offset * block, next.sent.length * block);
    if (next.from >= 0)
        lane_receive(lane, next.from, output + next.received.offset * block, next.received.length * block);
    return true;
}

const struct algorithm doubling_allgather = {plan, step, NULL};
