/* One member's part in a collective: its buffers, and what they must hold afterwards. The inputs of all
 * members follow from the call, so a part needs no other. */
#pragma once

#include "arithmetic.h"

#include <stdbool.h>

enum kind {
    BARRIER,
    BROADCAST,
    REDUCE,
    ALLREDUCE,
    GATHER,
    ALLGATHER,
    SCATTER,
    REDUCE_SCATTER,
    ALLTOALL,
    KINDS
};

struct test_call {
    enum kind kind;
    rh_type type;
    rh_reduction reduction;
    int root;
    size_t count; /* of a vector or a block; uneven blocks have up to twice as many */
    bool uneven;
    bool in_place;
    bool uniform;
    uint64_t seed;
};

/* Chooses all but the kind, the type and the count from the seed. */
struct test_call test_call_of(enum kind kind, rh_type type, size_t count, int size, uint64_t seed);

struct buffer {
    uint8_t *bytes; /* NULL if this member does not use it */
    size_t count;   /* of each block, if they are even */
    size_t *counts; /* these two are NULL unless they are uneven */
    size_t *offsets;
    size_t length;
};

struct part {
    struct test_call call;
    int rank;
    int size;
    struct buffer input;
    struct buffer output;
    bool in_place;
    uint8_t *memory; /* holds both buffers, between unused bytes */
    uint8_t *before; /* a copy of it */
    size_t length;
};

void part_make(struct part *part, const struct test_call *call, int rank, int size);
void part_free(struct part *part);

/* Whether the output has the result, and no other byte has changed. */
bool part_is_right(const struct part *part);
bool part_has_its_input(const struct part *part);
