/* One member's description of one collective. Lengths and offsets are in bytes. */
#pragma once

#include "collective/reduction/reduction.h"

enum collective_kind {
    COLLECTIVE_BARRIER,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_REDUCE,
    COLLECTIVE_ALLREDUCE,
    COLLECTIVE_GATHER,
    COLLECTIVE_ALLGATHER,
    COLLECTIVE_SCATTER,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALLTOALL,
    COLLECTIVE_KINDS
};

struct span {
    size_t offset;
    size_t length;
};

struct collective {
    enum collective_kind kind;
    rh_type type;
    rh_reduction reduction;
    int root;
    bool uneven;
    bool in_place;

    /* Of a whole vector, or of a block. If blocks are uneven, this is the length of a buffer that has one. */
    size_t length;

    const uint8_t *input; /* a broadcast has the same buffer as both */
    uint8_t *output;

    /* For a buffer with uneven blocks, one for each member; else NULL. */
    const struct span *input_blocks;
    const struct span *output_blocks;
};

static inline bool collective_has_root(enum collective_kind kind)
{
    return kind == COLLECTIVE_BROADCAST || kind == COLLECTIVE_REDUCE || kind == COLLECTIVE_GATHER ||
           kind == COLLECTIVE_SCATTER;
}

static inline bool collective_reduces(enum collective_kind kind)
{
    return kind == COLLECTIVE_REDUCE || kind == COLLECTIVE_ALLREDUCE || kind == COLLECTIVE_REDUCE_SCATTER;
}

/* Whether that buffer has a block for each member, where it is used at all. */
static inline bool collective_input_has_blocks(enum collective_kind kind)
{
    return kind >= COLLECTIVE_SCATTER;
}

static inline bool collective_output_has_blocks(enum collective_kind kind)
{
    return kind == COLLECTIVE_GATHER || kind == COLLECTIVE_ALLGATHER || kind == COLLECTIVE_ALLTOALL;
}

/* Whether only the two ends of each transfer know its length. */
static inline bool collective_has_private_counts(const struct collective *collective)
{
    return collective->uneven &&
           (collective_has_root(collective->kind) || collective->kind == COLLECTIVE_ALLTOALL);
}

static inline bool collective_uses_input(const struct collective *collective, int rank)
{
    return collective->kind != COLLECTIVE_SCATTER || rank == collective->root;
}

static inline bool collective_uses_output(const struct collective *collective, int rank)
{
    return (collective->kind != COLLECTIVE_REDUCE && collective->kind != COLLECTIVE_GATHER) ||
           rank == collective->root;
}

/* The part of the input that is meant for a member, and the part of the output that comes from one. */
static inline struct span collective_input_for(const struct collective *collective, int rank)
{
    size_t place = collective_input_has_blocks(collective->kind) ? (size_t)rank : 0;
    return collective->input_blocks ? collective->input_blocks[rank]
                                    : (struct span){place * collective->length, collective->length};
}

static inline struct span collective_output_from(const struct collective *collective, int rank)
{
    size_t place = collective_output_has_blocks(collective->kind) ? (size_t)rank : 0;
    return collective->output_blocks ? collective->output_blocks[rank]
                                     : (struct span){place * collective->length, collective->length};
}

/* Whether one member's input goes straight to the other's output, in a collective that does not reduce. */
static inline bool collective_connects(const struct collective *collective, int from, int to)
{
    return collective_uses_input(collective, from) && collective_uses_output(collective, to);
}
