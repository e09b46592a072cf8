/* The two algorithms for alltoall. Both also work in place. */
#include "base/compiler.h"
#include "collective/algorithm/algorithms.h"

/* ---- Pairwise exchange ----
 *
 * In round r, the ranks whose sum is r exchange their blocks, chunk by chunk. A long block is dealt out to
 * several segments, so that several of its chunks are under way at once. */

enum { CHUNK = 512 << 10, SEGMENTS_PER_BLOCK = 4 };

static struct plan plan_pairwise(const struct run *run)
{
    return (struct plan){(size_t)run->size * SEGMENTS_PER_BLOCK, CHUNK};
}

static struct span chunk_of(const struct lane *lane, struct span block, int step)
{
    return span_piece(block, (size_t)step * SEGMENTS_PER_BLOCK + lane->segment / (size_t)lane->run->size,
                      CHUNK);
}

static bool step_pairwise(struct lane *lane)
{
    const struct run *run = lane->run;
    const struct collective *collective = &run->collective;
    int partner = (int)((lane->segment + (size_t)(run->size - run->rank)) % (size_t)run->size);
    bool in_place = collective->in_place;
    struct span block = collective_output_from(collective, partner);
    if (in_place && lane->step > 0 && partner != run->rank) {
        struct span last = chunk_of(lane, block, lane->step - 1);
        copy_unless_same(collective->output + last.offset, lane->scratch, last.length);
    }
    struct span sent = chunk_of(lane, collective_input_for(collective, partner), lane->step);
    struct span received = chunk_of(lane, block, lane->step);
    if (partner == run->rank && sent.length)
        copy_unless_same(collective->output + received.offset, collective->input + sent.offset, sent.length);
    if (partner != run->rank && sent.length)
        lane_send(lane, partner, collective->input + sent.offset, sent.length);
    if (partner != run->rank && received.length)
        lane_receive(lane, partner, in_place ? lane->scratch : collective->output + received.offset,
                     received.length);
    return sent.length || received.length;
}

static bool talks_to_all(const struct run *run, int rank)
{
    (void)run;
    (void)rank;
    return true;
}

const struct algorithm pairwise_alltoall = {plan_pairwise, step_pairwise, talks_to_all};

/* ---- Bruck's algorithm ----
 *
 * Slot d holds a block that has to travel d ranks upwards in all. Step s moves the slots that have bit s set
 * by that much. Scratch holds the slots, and then what a step sends and what it receives. */

static struct plan plan_bruck(const struct run *run)
{
    return (struct plan){1, 2 * (size_t)run->size * run->collective.length};
}

/* Copies the slots that have this bit to or from a message, and returns its length. */
static size_t move_slots(const struct lane *lane, int bit, uint8_t *message, bool packing)
{
    size_t block = lane->run->collective.length;
    size_t length = 0;
    for (int slot = 1 << bit; slot < lane->run->size; slot = (slot + 1) | 1 << bit, length += block) {
        uint8_t *held = lane->scratch + (size_t)slot * block;
        copy_unless_same(packing ? message + length : held, packing ? held : message + length, block);
    }
    return length;
}

static bool step_bruck(struct lane *lane)
{
    const struct run *run = lane->run;
    const struct collective *collective = &run->collective;
    size_t size = (size_t)run->size;
    size_t rank = (size_t)run->rank;
    size_t block = collective->length;
    uint8_t *sent = lane->scratch + size * block;
    uint8_t *received = sent + size / 2 * block;
    for (size_t slot = 0; lane->step == 0 && slot < size; slot++)
        copy_unless_same(lane->scratch + slot * block, collective->input + (rank + slot) % size * block,
                         block);
    if (lane->step > 0)
        move_slots(lane, lane->step - 1, received, false);
    int distance = 1 << lane->step;
    if (distance < run->size) {
        size_t length = move_slots(lane, lane->step, sent, true);
        lane_send(lane, (run->rank + distance) % run->size, sent, length);
        lane_receive(lane, (run->rank + run->size - distance) % run->size, received, length);
        return true;
    }
    for (size_t slot = 0; slot < size; slot++)
        copy_unless_same(collective->output + (rank + size - slot) % size * block,
                         lane->scratch + slot * block, block);
    return false;
}

static bool is_a_power_of_two_away(const struct run *run, int rank)
{
    int up = (rank - run->rank + run->size) % run->size;
    return __builtin_popcount((unsigned)up) == 1 || __builtin_popcount((unsigned)(run->size - up)) == 1;
}

const struct algorithm bruck_alltoall = {plan_bruck, step_bruck, is_a_power_of_two_away};
