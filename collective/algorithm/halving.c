/* Recursive halving, and then doubling, on each segment of a vector.
 *
 * Going up the butterfly, partners split what they hold, so that each node ends with one part of the segment.
 * Coming down, they put the parts together. An allreduce combines on the way up. A reduce does too, and then
 * collects only towards the root. A broadcast spreads from the root on the way up. The largest parts pass
 * between neighbouring ranks, which usually share a host. */
#include "base/compiler.h"
#include "collective/algorithm/algorithms.h"

enum { SEGMENT = 512 << 10, PART_ALIGNMENT = 64, UNSPLIT_MAX = 64 << 10 };

/* One segment, as this member sees it. */
struct view {
    struct lane *lane;
    const struct run *run;
    const uint8_t *input;
    uint8_t *output;
    size_t length;
    int node;
    int root_node;
};

static struct view view_of(struct lane *lane)
{
    const struct run *run = lane->run;
    const struct collective *collective = &run->collective;
    struct span segment = span_piece((struct span){0, collective->length}, lane->segment, SEGMENT);
    uint8_t *output = collective_uses_output(collective, run->rank) ? collective->output + segment.offset
                                                                    : lane->scratch + segment.length;
    return (struct view){lane,
                         run,
                         collective->input + segment.offset,
                         output,
                         segment.length,
                         butterfly_node(run->butterfly, run->rank),
                         butterfly_node(run->butterfly, collective->root)};
}

/* What a node keeps at a level. */
static struct span part_of(const struct view *view, int node, int level)
{
    struct span part = {0, view->length};
    for (int bit = 0; bit <= level; bit++) {
        size_t lower = MIN(pieces_in(part.length / 2, PART_ALIGNMENT) * PART_ALIGNMENT, part.length);
        part = node >> bit & 1 ? (struct span){part.offset + lower, part.length - lower}
                               : (struct span){part.offset, lower};
    }
    return part;
}

/* Whether a node and the root's are the same from this bit upwards. */
static bool is_near_root(const struct view *view, int node, int bit)
{
    return node >> bit == view->root_node >> bit;
}

static void send_part(const struct view *view, int level, const uint8_t *from, struct span part)
{
    lane_send(view->lane, butterfly_partner(view->run->butterfly, view->run->rank, level), from + part.offset,
              part.length);
}

static void receive_part(const struct view *view, int level, struct span part)
{
    lane_receive(view->lane, butterfly_partner(view->run->butterfly, view->run->rank, level),
                 view->output + part.offset, part.length);
}

static void fold(const struct view *view, bool folded)
{
    const struct run *run = view->run;
    bool reduces = collective_reduces(run->collective.kind);
    if (!reduces && run->collective.root != (run->rank & ~1))
        return;
    if (folded)
        lane_send(view->lane, run->rank + 1, view->input, view->length);
    else if (reduces)
        lane_receive_operand(view->lane, run->rank - 1, view->output, view->input, view->length);
    else
        lane_receive(view->lane, run->rank - 1, view->output, view->length);
}

/* At the top of a short allreduce, partners exchange what they hold and both combine it. That moves as many
 * bytes as splitting it, in one step and not two. */
static bool is_unsplit(const struct view *view, int level)
{
    return view->run->collective.kind == COLLECTIVE_ALLREDUCE && level == view->run->butterfly.levels - 1 &&
           view->length >> level <= UNSPLIT_MAX;
}

static void halve(const struct view *view, int level)
{
    const struct run *run = view->run;
    int splits = level - is_unsplit(view, level);
    struct span own = part_of(view, view->node, splits);
    struct span other = part_of(view, view->node ^ 1 << level, splits);
    if (collective_reduces(run->collective.kind)) {
        const uint8_t *held =
            level || butterfly_is_paired(run->butterfly, run->rank) ? view->output : view->input;
        send_part(view, level, held, other);
        lane_receive_operand(view->lane, butterfly_partner(run->butterfly, run->rank, level),
                             view->output + own.offset, held + own.offset, own.length);
    } else if (is_near_root(view, view->node, level)) {
        send_part(view, level, view->output, other);
    } else if (is_near_root(view, view->node, level + 1)) {
        receive_part(view, level, own);
    }
}

/* Whether a node gets its partner's part on the way down. */
static bool collects(const struct view *view, int node, int level)
{
    if (view->run->collective.kind == COLLECTIVE_ALLREDUCE)
        return true;
    return is_near_root(view, node, level) == (view->run->collective.kind == COLLECTIVE_REDUCE);
}

static void double_up(const struct view *view, int level)
{
    const struct run *run = view->run;
    int partner = view->node ^ 1 << level;
    struct span own = part_of(view, view->node, level - is_unsplit(view, level));
    if (level == run->butterfly.levels - 1)
        reduction_finish(&run->reducer, view->output + own.offset, own.length, run->size);
    if (is_unsplit(view, level))
        return;
    if (collects(view, partner, level))
        send_part(view, level, view->output, own);
    if (collects(view, view->node, level))
        receive_part(view, level, part_of(view, partner, level));
}

static void unfold(const struct view *view, bool folded)
{
    const struct run *run = view->run;
    bool folded_is_root = run->collective.root == (run->rank & ~1);
    if (run->collective.kind == (folded_is_root ? COLLECTIVE_BROADCAST : COLLECTIVE_REDUCE))
        return;
    if (folded)
        lane_receive(view->lane, run->rank + 1, view->output, view->length);
    else
        lane_send(view->lane, run->rank - 1, view->output, view->length);
}

/* Scratch holds an operand, and for a reduce also the partial result of a member that has no output. */
static struct plan plan(const struct run *run)
{
    const struct collective *collective = &run->collective;
    size_t buffers = (size_t)collective_reduces(collective->kind) + (collective->kind == COLLECTIVE_REDUCE);
    return (struct plan){pieces_in(collective->length, SEGMENT), buffers * MIN(collective->length, SEGMENT)};
}

static bool step(struct lane *lane)
{
    struct view view = view_of(lane);
    const struct run *run = lane->run;
    bool paired = butterfly_is_paired(run->butterfly, run->rank);
    bool folded = butterfly_is_folded(run->butterfly, run->rank);
    int levels = folded ? 0 : run->butterfly.levels;
    int level = lane->step - paired;
    if (level < 0)
        fold(&view, folded);
    else if (level < levels)
        halve(&view, level);
    else if (level < 2 * levels)
        double_up(&view, 2 * levels - 1 - level);
    else if (level == 2 * levels && paired)
        unfold(&view, folded);
    else
        return false;
    return true;
}

const struct algorithm halving_doubling = {plan, step, NULL};
