/* Every collective opens with the same exchange, whatever its members think that it is. So members that
 * disagree still talk to each other, and all of them find out.
 *
 * Each message is a signature, which is 0 once two have differed, and then a payload. The payload does the
 * work of a small collective. For a large one with private counts, it is a sum that comes to 0 if each block
 * has the length that its receiver expects. */
#include "base/compiler.h"
#include "base/hash.h"
#include "collective/algorithm/algorithms.h"

#include <endian.h>
#include <string.h>

enum { PAYLOAD_MAX = 8 << 10 };

enum payload_kind {
    PAYLOAD_REDUCED,   /* a vector, combined at each step */
    PAYLOAD_BROADCAST, /* the root's, passed on by those that have it */
    PAYLOAD_GATHERED,  /* one piece from each member */
};

struct scratch {
    enum payload_kind kind;
    size_t length; /* of the vector, or of a piece */
    bool whole;    /* the payload is the collective's data */
    struct doubling_step last;
    uint8_t payload[PAYLOAD_MAX];
    struct {
        uint64_t signature;
        uint8_t payload[PAYLOAD_MAX];
    } received;
};

static size_t input_length(const struct collective *collective, int size)
{
    return collective->length * (collective_input_has_blocks(collective->kind) ? (size_t)size : 1);
}

bool opening_is_enough(const struct collective *collective, int size)
{
    size_t copies = collective_output_has_blocks(collective->kind) ? (size_t)size : 1;
    return !collective->uneven && collective->length <= PAYLOAD_MAX &&
           input_length(collective, size) * copies <= PAYLOAD_MAX;
}

static uint64_t hash_of_block(int from, int to, size_t length)
{
    return hash_add(hash_add((uint64_t)from, (uint64_t)to), length);
}

static NOINLINE uint64_t balance_of_counts(const struct run *run)
{
    const struct collective *collective = &run->collective;
    uint64_t balance = 0;
    for (int other = 0; other < run->size; other++) {
        if (collective_connects(collective, run->rank, other))
            balance += hash_of_block(run->rank, other, collective_input_for(collective, other).length);
        if (collective_connects(collective, other, run->rank))
            balance -= hash_of_block(other, run->rank, collective_output_from(collective, other).length);
    }
    return balance;
}

static void load(struct run *run, struct scratch *scratch)
{
    const struct collective *collective = &run->collective;
    scratch->whole = opening_is_enough(collective, run->size);
    scratch->kind = PAYLOAD_REDUCED;
    scratch->length = scratch->whole ? input_length(collective, run->size) : 0;
    if (UNLIKELY(collective_has_private_counts(collective))) {
        scratch->length = sizeof(uint64_t);
        memcpy(scratch->payload, &(uint64_t){balance_of_counts(run)}, sizeof(uint64_t));
    } else if (collective_output_has_blocks(collective->kind)) {
        scratch->kind = PAYLOAD_GATHERED;
        copy_unless_same(scratch->payload + (size_t)run->rank * scratch->length, collective->input,
                         scratch->length);
    } else if (collective_reduces(collective->kind)) {
        copy_unless_same(scratch->payload, collective->input, scratch->length);
    } else {
        scratch->kind = PAYLOAD_BROADCAST;
        copy_unless_same(scratch->payload, collective->input,
                         run->rank == collective->root ? scratch->length : 0);
    }
}

/* The part of the payload that stands for some ranks. */
static struct span part_for(const struct run *run, const struct scratch *scratch, struct span ranks)
{
    if (scratch->kind == PAYLOAD_GATHERED)
        return (struct span){ranks.offset * scratch->length, ranks.length * scratch->length};
    bool has_root = (size_t)run->collective.root - ranks.offset < ranks.length;
    return (struct span){0, scratch->kind == PAYLOAD_REDUCED || has_root ? scratch->length : 0};
}

static void take_in(struct run *run, struct scratch *scratch)
{
    run->differs |= le64toh(scratch->received.signature) != run->signature;
    struct span part = part_for(run, scratch, scratch->last.received);
    if (UNLIKELY(run->differs) || !part.length)
        return;
    uint8_t *own = scratch->payload + part.offset;
    struct reducer sum = {RH_UINT64, RH_SUM, INSTRUCTIONS_BASELINE};
    if (scratch->kind == PAYLOAD_REDUCED && scratch->last.received.length < (size_t)run->size)
        reduction_combine(scratch->whole ? &run->reducer : &sum, own, own, scratch->received.payload,
                          part.length);
    else
        copy_unless_same(own, scratch->received.payload, part.length);
}

static void store(const struct run *run, const struct scratch *scratch)
{
    const struct collective *collective = &run->collective;
    size_t block = collective->length;
    const uint8_t *own = scratch->payload + collective_input_for(collective, run->rank).offset;
    if (!block || !collective_uses_output(collective, run->rank) ||
        (collective->kind == COLLECTIVE_BROADCAST && run->rank == collective->root))
        return;
    if (scratch->kind != PAYLOAD_GATHERED)
        copy_unless_same(collective->output, own, block);
    for (size_t rank = 0; scratch->kind == PAYLOAD_GATHERED && rank < (size_t)run->size; rank++)
        copy_unless_same(collective->output + rank * block, own + rank * scratch->length, block);
    if (collective_reduces(collective->kind))
        reduction_finish(&run->reducer, collective->output, block, run->size);
}

static void conclude(struct run *run, const struct scratch *scratch)
{
    if (UNLIKELY(run->differs))
        return;
    if (scratch->whole)
        store(run, scratch);
    else
        run->differs = memcmp(scratch->payload, &(uint64_t){0}, scratch->length) != 0;
}

static void send_part(struct lane *lane, struct scratch *scratch)
{
    const struct run *run = lane->run;
    const struct transport *transport = &run->env->transport;
    struct span part = run->differs ? (struct span){0, 0} : part_for(run, scratch, scratch->last.sent);
    uint64_t signature = run->differs ? 0 : htole64(run->signature);
    struct transfer transfer = {lane,        run->peers[scratch->last.to],
                                lane->tag,   scratch->payload + part.offset,
                                part.length, &signature};
    lane_note_start(lane, transfer.peer, transport->send(transport->user, &transfer));
}

static struct plan plan(const struct run *run)
{
    (void)run;
    return (struct plan){1, sizeof(struct scratch)};
}

static bool step(struct lane *lane)
{
    struct run *run = lane->run;
    struct scratch *scratch = (struct scratch *)(void *)lane->scratch;
    if (lane->step == 0)
        load(run, scratch);
    else if (scratch->last.from >= 0)
        take_in(run, scratch);
    if (!doubling_step(run, lane->step, &scratch->last)) {
        conclude(run, scratch);
        return false;
    }
    if (scratch->last.to >= 0)
        send_part(lane, scratch);
    if (scratch->last.from >= 0)
        lane_receive(lane, scratch->last.from, &scratch->received, sizeof scratch->received);
    return true;
}

const struct algorithm opening = {plan, step, NULL};
