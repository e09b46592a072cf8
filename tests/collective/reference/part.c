#include "part.h"

#include <stdlib.h>
#include <string.h>

enum { MARGIN = 13 /* which leaves the buffers unaligned */, UNTOUCHED = 0xa5 };

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        abort();
    return memory;
}

static bool reduces(enum kind kind)
{
    return kind == REDUCE || kind == ALLREDUCE || kind == REDUCE_SCATTER;
}

static bool has_root(enum kind kind)
{
    return kind == BROADCAST || kind == REDUCE || kind == GATHER || kind == SCATTER;
}

static bool has_many_inputs(enum kind kind)
{
    return kind == SCATTER || kind == REDUCE_SCATTER || kind == ALLTOALL;
}

static bool has_many_outputs(enum kind kind)
{
    return kind == GATHER || kind == ALLGATHER || kind == ALLTOALL;
}

struct test_call test_call_of(enum kind kind, rh_type type, size_t count, int size, uint64_t seed)
{
    uint64_t random = reference_hash(seed, 1);
    unsigned reductions = type < RH_FLOAT16 ? RH_BIT_XOR + 1 : RH_BIT_AND;
    return (struct test_call){.kind = kind,
                              .type = kind == BARRIER ? RH_INT8 : type,
                              .reduction = reduces(kind) ? (random >> 8) % reductions : RH_SUM,
                              .root = has_root(kind) ? (int)((random >> 32) % (unsigned)size) : 0,
                              .count = kind == BARRIER ? 0 : count,
                              .uneven = kind >= GATHER && random & 1,
                              .in_place = random & 2,
                              .uniform = random % 16 < 4,
                              .seed = seed};
}

/* ---- The block that goes from one member to another ---- */

static uint64_t block_seed(const struct test_call *call, int from, int to)
{
    return reference_hash(reference_hash(call->seed, (uint64_t)from),
                          has_many_inputs(call->kind) ? (uint64_t)to : 0);
}

static uint64_t element_of(const struct test_call *call, int from, int to, size_t index)
{
    return reference_element(call->type, reference_hash(block_seed(call, from, to), index));
}

static size_t count_of(const struct test_call *call, int from, int to)
{
    bool swaps = call->kind == ALLTOALL && call->in_place && from > to;
    uint64_t random = block_seed(call,
                                 swaps                          ? to
                                 : has_many_outputs(call->kind) ? from
                                                                : 0,
                                 swaps ? from : to);
    if (!call->uneven)
        return call->count;
    return random % 5 ? random / 5 % (2 * call->count + 1) : 0;
}

/* ---- Buffers ---- */

static size_t offset_of(const struct buffer *buffer, int block)
{
    return buffer->offsets ? buffer->offsets[block] : (size_t)block * buffer->count;
}

/* Uneven blocks lie in reverse order, with gaps. */
static void lay_out(const struct part *part, struct buffer *buffer, bool is_input)
{
    const struct test_call *call = &part->call;
    bool has_many = is_input ? has_many_inputs(call->kind) : has_many_outputs(call->kind);
    buffer->count = count_of(call, part->rank, part->rank);
    size_t total = buffer->count * (has_many ? (size_t)part->size : 1);
    if (has_many && call->uneven) {
        buffer->counts = allocate((size_t)part->size, sizeof(size_t));
        buffer->offsets = allocate((size_t)part->size, sizeof(size_t));
        total = 0;
        for (int other = part->size - 1; other >= 0; other--) {
            buffer->counts[other] =
                is_input ? count_of(call, part->rank, other) : count_of(call, other, part->rank);
            buffer->offsets[other] = total;
            total += buffer->counts[other] + (size_t)other % 3;
        }
    }
    buffer->length = total * reference_width(call->type);
}

static void place(struct part *part, bool uses_input, bool uses_output)
{
    enum kind kind = part->call.kind;
    struct buffer *input = &part->input;
    struct buffer *output = &part->output;
    part->length = 3 * (size_t)MARGIN + input->length + output->length;
    part->memory = memset(allocate(part->length, 1), UNTOUCHED, part->length);
    input->bytes = uses_input ? part->memory + MARGIN : NULL;
    output->bytes = uses_output ? part->memory + MARGIN + input->length + MARGIN : NULL;
    part->in_place = uses_input && uses_output && (part->call.in_place || kind == BROADCAST);
    size_t width = reference_width(part->call.type);
    if (part->in_place && has_many_outputs(kind))
        input->bytes = output->bytes + (kind == ALLTOALL ? 0 : offset_of(output, part->rank) * width);
    else if (part->in_place)
        output->bytes = input->bytes + (has_many_inputs(kind) ? offset_of(input, part->rank) * width : 0);
}

void part_make(struct part *part, const struct test_call *call, int rank, int size)
{
    *part = (struct part){.call = *call, .rank = rank, .size = size};
    bool uses_input = call->kind != SCATTER || rank == call->root;
    bool uses_output = (call->kind != REDUCE && call->kind != GATHER) || rank == call->root;
    if (uses_input)
        lay_out(part, &part->input, true);
    if (uses_output)
        lay_out(part, &part->output, false);
    place(part, uses_input, uses_output);
    for (int to = 0; uses_input && to < (has_many_inputs(call->kind) ? size : 1); to++)
        for (size_t i = 0, count = count_of(call, rank, to); i < count; i++)
            reference_store(call->type, part->input.bytes, offset_of(&part->input, to) + i,
                            element_of(call, rank, to, i));
    part->before = memcpy(allocate(part->length, 1), part->memory, part->length);
}

void part_free(struct part *part)
{
    void *all[] = {part->memory,        part->before,        part->input.counts,
                   part->input.offsets, part->output.counts, part->output.offsets};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        free(all[i]);
    *part = (struct part){0};
}

/* ---- Results ---- */

static void expect_reduction(const struct part *part, uint8_t *output)
{
    const struct test_call *call = &part->call;
    uint64_t *elements = allocate((size_t)part->size, sizeof *elements);
    for (size_t i = 0; i < part->output.count; i++) {
        for (int from = 0; from < part->size; from++)
            elements[from] = element_of(call, from, part->rank, i);
        reference_store(call->type, output, i,
                        reference_reduce(call->type, call->reduction, elements, part->size));
    }
    free(elements);
}

static void expect_copies(const struct part *part, uint8_t *output)
{
    const struct test_call *call = &part->call;
    bool has_many = has_many_outputs(call->kind);
    for (int block = 0; block < (has_many ? part->size : 1); block++) {
        int from = has_many ? block : call->root;
        for (size_t i = 0, count = count_of(call, from, part->rank); i < count; i++)
            reference_store(call->type, output, offset_of(&part->output, block) + i,
                            element_of(call, from, part->rank, i));
    }
}

bool part_is_right(const struct part *part)
{
    uint8_t *expected = memcpy(allocate(part->length, 1), part->before, part->length);
    if (part->output.bytes)
        (reduces(part->call.kind) ? expect_reduction
                                  : expect_copies)(part, expected + (part->output.bytes - part->memory));
    bool is_right = memcmp(expected, part->memory, part->length) == 0;
    free(expected);
    return is_right;
}

bool part_has_its_input(const struct part *part)
{
    const struct buffer *input = &part->input;
    return !input->bytes || (part->call.kind == BROADCAST && part->rank != part->call.root) ||
           memcmp(input->bytes, part->before + (input->bytes - part->memory), input->length) == 0;
}
