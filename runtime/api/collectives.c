/* The public calls that start collectives. */
#include "runtime/teams/team_call.h"

#include <stdlib.h>

_Static_assert(RH_ABI == 1, "first give every call that takes an rh_op an _abi form: docs/compatibility.md");

/* One buffer, as the caller has described it. */
struct side {
    const void *base;
    size_t count; /* of the buffer or of each even block */
    const size_t *counts;
    const size_t *offsets;
};

struct arguments {
    const char *function;
    enum collective_kind kind;
    bool uneven;
    rh_type type;
    rh_reduction reduction;
    int root;
    struct side input;
    struct side output;
};

/* The memory that one side covers. It is empty if this member does not use that side. */
struct extent {
    uintptr_t start;
    uintptr_t end;
    struct span *blocks; /* from malloc, if they are uneven */
};

static size_t bytes_of(struct call *call, size_t count, size_t each)
{
    size_t length;
    call_check(call, !__builtin_mul_overflow(count, each, &length) && length <= PTRDIFF_MAX,
               "a count or an offset is impossible");
    return length;
}

static NOINLINE void take_blocks(struct call *call, const struct side *side, size_t element, int size,
                                 struct extent *extent)
{
    call_check(call, side->counts, "the list of counts is NULL");
    if (call->status == RH_OK && !(extent->blocks = calloc((size_t)size, sizeof *extent->blocks)))
        call->status = RH_NO_MEMORY;
    size_t first = SIZE_MAX;
    size_t next = 0;
    size_t end = 0;
    for (int rank = 0; call->status == RH_OK && rank < size; rank++) {
        size_t length = bytes_of(call, side->counts[rank], element);
        size_t offset = side->offsets ? bytes_of(call, side->offsets[rank], element) : next;
        next = bytes_of(call, offset + length, 1);
        extent->blocks[rank] = (struct span){length ? offset : 0, length};
        first = MIN(first, length ? offset : SIZE_MAX);
        end = MAX(end, length ? next : 0);
    }
    call_check(call, argument_is_buffer(side->base, end), "a buffer is NULL, or its length is impossible");
    extent->start = (uintptr_t)side->base + MIN(first, end);
    extent->end = (uintptr_t)side->base + end;
}

static struct extent take_side(struct call *call, const struct arguments *arguments, const struct side *side,
                               int blocks, bool has_blocks)
{
    struct extent extent = {(uintptr_t)side->base, (uintptr_t)side->base, NULL};
    size_t element = type_size(arguments->type);
    if (arguments->uneven && has_blocks) {
        take_blocks(call, side, element, blocks, &extent);
        return extent;
    }
    size_t length = bytes_of(call, side->count, element * (has_blocks ? (size_t)blocks : 1));
    call_check(call, argument_is_buffer(side->base, length), "a buffer is NULL, or its length is impossible");
    extent.end += length;
    return extent;
}

static bool is_in_place(const struct collective *collective, const struct team *team)
{
    if (collective->kind != COLLECTIVE_ALLTOALL)
        return collective->input + collective_input_for(collective, team->rank).offset ==
               collective->output + collective_output_from(collective, team->rank).offset;
    for (int rank = 0; rank < team->size; rank++) {
        struct span sent = collective_input_for(collective, rank);
        struct span received = collective_output_from(collective, rank);
        if (sent.offset != received.offset || sent.length != received.length)
            return false;
    }
    return collective->input == collective->output;
}

/* Uneven blocks of two buffers may lie between each other. */
static COLD bool blocks_overlap(const struct collective *collective, const struct team *team)
{
    int inputs = collective_input_has_blocks(collective->kind) ? team->size : 1;
    int outputs = collective_output_has_blocks(collective->kind) ? team->size : 1;
    for (int i = 0; i < inputs; i++) {
        struct span input = collective_input_for(collective, i);
        const uint8_t *start = collective->input + input.offset;
        for (int j = 0; input.length && j < outputs; j++) {
            struct span output = collective_output_from(collective, j);
            const uint8_t *other = collective->output + output.offset;
            if (output.length && start < other + output.length && other < start + input.length)
                return true;
        }
    }
    return false;
}

static void check_arguments(struct call *call, const struct arguments *arguments, const struct team *team)
{
    call_check(call, type_size(arguments->type), "there is no such type");
    call_check(call, (unsigned)arguments->reduction < REDUCTIONS, "there is no such reduction");
    call_check(call, reduction_applies(arguments->reduction, arguments->type),
               "a bitwise reduction needs an integer type");
    call_check(call, arguments->root >= 0 && arguments->root < team->size, "the root is no rank of the team");
}

/* In an allgather or a reduce-scatter, this member's block says how long its other buffer is. */
static size_t count_of(const struct arguments *arguments, const struct side *side, const struct side *other,
                       int rank)
{
    bool is_implied = arguments->kind == COLLECTIVE_ALLGATHER || arguments->kind == COLLECTIVE_REDUCE_SCATTER;
    return is_implied && other->counts ? other->counts[rank] : side->count;
}

static bool start_checked(struct call *call, struct arguments *arguments, struct team *team,
                          struct request **request)
{
    enum collective_kind kind = arguments->kind;
    struct collective collective = {kind,
                                    arguments->type,
                                    arguments->reduction,
                                    arguments->root,
                                    arguments->uneven,
                                    .input = arguments->input.base,
                                    .output = (uint8_t *)arguments->output.base};
    struct extent input = {0};
    struct extent output = {0};
    arguments->input.count = count_of(arguments, &arguments->input, &arguments->output, team->rank);
    arguments->output.count = count_of(arguments, &arguments->output, &arguments->input, team->rank);
    if (collective_uses_input(&collective, team->rank))
        input = take_side(call, arguments, &arguments->input, team->size, collective_input_has_blocks(kind));
    if (collective_uses_output(&collective, team->rank))
        output =
            take_side(call, arguments, &arguments->output, team->size, collective_output_has_blocks(kind));
    collective.length =
        type_size(collective.type) *
        (collective_input_has_blocks(kind) ? arguments->output.count : arguments->input.count);
    collective.input_blocks = input.blocks;
    collective.output_blocks = output.blocks;
    if (call->status == RH_OK && input.start < output.end && output.start < input.end) {
        collective.in_place = is_in_place(&collective, team);
        call_check(call, collective.in_place || !blocks_overlap(&collective, team),
                   "the input and the output overlap, and not as they do in place");
    }
    *request = call_open_request(call);
    bool started =
        *request && team_start_collective(team, &collective, (*request)->flags & RH_UNIFORM, *request);
    if (arguments->uneven) {
        free(input.blocks);
        free(output.blocks);
    }
    return started;
}

static NOINLINE rh_status start(rh_context *rh, rh_team *handle, struct arguments *arguments, const rh_op *op,
                                rh_request **handle_of_request)
{
    if (!context_is_usable(rh))
        return RH_INVALID;
    struct call call;
    struct request *request = NULL;
    call_begin(&call, rh, arguments->function, op, RH_UNIFORM, handle_of_request);
    struct team *team = call_take_team(&call, handle);
    if (team)
        check_arguments(&call, arguments, team);
    bool started = team && call.status == RH_OK && start_checked(&call, arguments, team, &request);
    return call_end_with(&call, request, started);
}

static struct side even(const void *base, size_t count)
{
    return (struct side){base, count, NULL, NULL};
}

static struct side uneven(const void *base, const size_t *counts, const size_t *offsets)
{
    return (struct side){base, 0, counts, offsets};
}

size_t rh_type_size(rh_type type)
{
    return type_size(type);
}

rh_status rh_barrier(rh_context *rh, rh_team *team, const rh_op *op, rh_request **request)
{
    return start(rh, team, &(struct arguments){.function = __func__, .kind = COLLECTIVE_BARRIER}, op,
                 request);
}

rh_status rh_broadcast(rh_context *rh, rh_team *team, void *buffer, size_t count, rh_type type, int root,
                       const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_BROADCAST,
                                  .root = root,
                                  .type = type,
                                  .input = even(buffer, count),
                                  .output = even(buffer, count)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_reduce(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                    rh_type type, rh_reduction reduction, int root, const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_REDUCE,
                                  .reduction = reduction,
                                  .root = root,
                                  .type = type,
                                  .input = even(input, count),
                                  .output = even(output, count)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_allreduce(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                       rh_type type, rh_reduction reduction, const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_ALLREDUCE,
                                  .reduction = reduction,
                                  .type = type,
                                  .input = even(input, count),
                                  .output = even(output, count)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_gather(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                    rh_type type, int root, const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_GATHER,
                                  .root = root,
                                  .type = type,
                                  .input = even(input, count),
                                  .output = even(output, count)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_allgather(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                       rh_type type, const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_ALLGATHER,
                                  .type = type,
                                  .input = even(input, count),
                                  .output = even(output, count)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_scatter(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                     rh_type type, int root, const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_SCATTER,
                                  .root = root,
                                  .type = type,
                                  .input = even(input, count),
                                  .output = even(output, count)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_reduce_scatter(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                            rh_type type, rh_reduction reduction, const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_REDUCE_SCATTER,
                                  .reduction = reduction,
                                  .type = type,
                                  .input = even(input, count),
                                  .output = even(output, count)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_alltoall(rh_context *rh, rh_team *team, const void *input, void *output, size_t count,
                      rh_type type, const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_ALLTOALL,
                                  .type = type,
                                  .input = even(input, count),
                                  .output = even(output, count)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_gatherv(rh_context *rh, rh_team *team, const void *input, size_t count, void *output,
                     const size_t *counts, const size_t *offsets, rh_type type, int root, const rh_op *op,
                     rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_GATHER,
                                  .uneven = true,
                                  .root = root,
                                  .type = type,
                                  .input = even(input, count),
                                  .output = uneven(output, counts, offsets)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_allgatherv(rh_context *rh, rh_team *team, const void *input, void *output, const size_t *counts,
                        const size_t *offsets, rh_type type, const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_ALLGATHER,
                                  .uneven = true,
                                  .type = type,
                                  .input = even(input, 0),
                                  .output = uneven(output, counts, offsets)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_scatterv(rh_context *rh, rh_team *team, const void *input, const size_t *counts,
                      const size_t *offsets, void *output, size_t count, rh_type type, int root,
                      const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_SCATTER,
                                  .uneven = true,
                                  .root = root,
                                  .type = type,
                                  .input = uneven(input, counts, offsets),
                                  .output = even(output, count)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_reduce_scatterv(rh_context *rh, rh_team *team, const void *input, const size_t *counts,
                             const size_t *offsets, void *output, rh_type type, rh_reduction reduction,
                             const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_REDUCE_SCATTER,
                                  .uneven = true,
                                  .reduction = reduction,
                                  .type = type,
                                  .input = uneven(input, counts, offsets),
                                  .output = even(output, 0)};
    return start(rh, team, &arguments, op, request);
}

rh_status rh_alltoallv(rh_context *rh, rh_team *team, const void *input, const size_t *input_counts,
                       const size_t *input_offsets, void *output, const size_t *output_counts,
                       const size_t *output_offsets, rh_type type, const rh_op *op, rh_request **request)
{
    struct arguments arguments = {.function = __func__,
                                  .kind = COLLECTIVE_ALLTOALL,
                                  .uneven = true,
                                  .type = type,
                                  .input = uneven(input, input_counts, input_offsets),
                                  .output = uneven(output, output_counts, output_offsets)};
    return start(rh, team, &arguments, op, request);
}
