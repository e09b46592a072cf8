/* Algorithms in which every block goes straight to the member that needs it. Each member begins with its
 * neighbour, so that they do not all send to the same one first. */
#include "base/compiler.h"
#include "collective/algorithm/algorithms.h"

/* ---- Gather, allgather and scatter ---- */

static struct plan plan_exchange(const struct run *run)
{
    (void)run;
    return (struct plan){.segments = 1};
}

static bool step_exchange(struct lane *lane)
{
    const struct run *run = lane->run;
    const struct collective *collective = &run->collective;
    if (lane->step > 0)
        return false;
    for (int distance = 1; distance <= run->size; distance++) {
        int other = (run->rank + distance) % run->size;
        struct span sent = {0, 0};
        struct span received = {0, 0};
        if (collective_connects(collective, run->rank, other))
            sent = collective_input_for(collective, other);
        if (collective_connects(collective, other, run->rank))
            received = collective_output_from(collective, other);
        if (other == run->rank && sent.length)
            copy_unless_same(collective->output + received.offset, collective->input + sent.offset,
                             sent.length);
        if (other != run->rank && sent.length)
            lane_send(lane, other, collective->input + sent.offset, sent.length);
        if (other != run->rank && received.length)
            lane_receive(lane, other, collective->output + received.offset, received.length);
    }
    return true;
}

static bool exchanges_with(const struct run *run, int rank)
{
    return collective_connects(&run->collective, run->rank, rank) ||
           collective_connects(&run->collective, rank, run->rank);
}

const struct algorithm direct_exchange = {plan_exchange, step_exchange, exchanges_with};

/* ---- Reduce-scatter, and allreduce as a reduce-scatter and an allgather ----
 *
 * Each member owns a block of the vector. A segment is the next piece of every block. The owner receives that
 * piece from all the others, into one slot of scratch memory each, and combines them in the butterfly's
 * order. */

enum { PIECE_MIN = 8 << 10, PIECE_MAX = 256 << 10, ALL_PIECES = 1 << 20, BLOCK_ALIGNMENT = 64 };

static size_t piece_length(const struct run *run)
{
    size_t share = ALL_PIECES / (size_t)run->size / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
    return MIN(MAX(share, PIECE_MIN), PIECE_MAX);
}

static struct span block_of(const struct run *run, int rank)
{
    const struct collective *collective = &run->collective;
    if (collective->kind == COLLECTIVE_REDUCE_SCATTER)
        return collective_input_for(collective, rank);
    size_t share = pieces_in(collective->length, (size_t)run->size * BLOCK_ALIGNMENT) * BLOCK_ALIGNMENT;
    return span_piece((struct span){0, collective->length}, (size_t)rank, share);
}

static struct span piece_of(const struct lane *lane, int rank)
{
    return span_piece(block_of(lane->run, rank), lane->segment, piece_length(lane->run));
}

static struct plan plan_reduction(const struct run *run)
{
    size_t longest = 0;
    for (int rank = 0; rank < run->size; rank++)
        longest = MAX(longest, block_of(run, rank).length);
    return (struct plan){pieces_in(longest, piece_length(run)),
                         (size_t)run->size * MIN(longest, piece_length(run))};
}

/* Combines the pieces of `count` nodes into `result`, or with NULL into the first one's slot. Returns where
 * the combination is, which for a single rank is where its piece was. */
static const uint8_t *combine_nodes(const struct lane *lane, struct span piece, int node, int count,
                                    uint8_t *result)
{
    const struct run *run = lane->run;
    int first = butterfly_first_rank(run->butterfly, node);
    uint8_t *slot = lane->scratch + (size_t)first * piece.length;
    const uint8_t *own = run->collective.input + piece.offset;
    const uint8_t *left = first == run->rank ? own : slot;
    const uint8_t *right = first + 1 == run->rank ? own : slot + piece.length;
    if (count > 1) {
        left = combine_nodes(lane, piece, node, count / 2, NULL);
        right = combine_nodes(lane, piece, node + count / 2, count / 2, NULL);
    } else if (!butterfly_is_paired(run->butterfly, first)) {
        return left;
    }
    reduction_combine(&run->reducer, result ? result : slot, left, right, piece.length);
    return result ? result : slot;
}

static void reduce_own_piece(const struct lane *lane, struct span piece)
{
    const struct run *run = lane->run;
    size_t skipped = run->collective.kind == COLLECTIVE_REDUCE_SCATTER ? block_of(run, run->rank).offset : 0;
    uint8_t *result = run->collective.output + (piece.offset - skipped);
    copy_unless_same(result, combine_nodes(lane, piece, 0, 1 << run->butterfly.levels, result), piece.length);
    reduction_finish(&run->reducer, result, piece.length, run->size);
}

static bool step_reduction(struct lane *lane)
{
    const struct run *run = lane->run;
    const struct collective *collective = &run->collective;
    struct span own = piece_of(lane, run->rank);
    if (lane->step == 1 && own.length)
        reduce_own_piece(lane, own);
    if (lane->step == (collective->kind == COLLECTIVE_ALLREDUCE ? 2 : 1))
        return false;
    for (int distance = 1; distance < run->size; distance++) {
        int other = (run->rank + distance) % run->size;
        struct span theirs = piece_of(lane, other);
        if (lane->step == 0) {
            lane_send(lane, other, collective->input + theirs.offset, theirs.length);
            lane_receive(lane, other, lane->scratch + (size_t)other * own.length, own.length);
        } else {
            lane_send(lane, other, collective->output + own.offset, own.length);
            lane_receive(lane, other, collective->output + theirs.offset, theirs.length);
        }
    }
    return true;
}

const struct algorithm direct_reduction = {plan_reduction, step_reduction, exchanges_with};
