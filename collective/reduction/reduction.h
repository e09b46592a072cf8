/* The arithmetic of reductions. Each operation is commutative bit for bit, and gives the same bits with every
 * instruction set and whatever rounding mode the calling thread has. Any thread may call these. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

enum { TYPES = RH_FLOAT64 + 1, REDUCTIONS = RH_BIT_XOR + 1 };

/* Each includes those before it. The first is what the compiler's options allow. */
enum instruction_set { INSTRUCTIONS_BASELINE, INSTRUCTIONS_AVX2, INSTRUCTIONS_AVX512 };

struct reducer {
    rh_type type;
    rh_reduction reduction;
    enum instruction_set instructions;
};

/* The best that this processor has. */
enum instruction_set reduction_instructions(void);

static inline size_t type_size(rh_type type)
{
    static const uint8_t sizes[TYPES] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
    return (unsigned)type < TYPES ? sizes[type] : 0;
}

static inline bool reduction_applies(rh_reduction reduction, rh_type type)
{
    return (unsigned)reduction < (type < RH_FLOAT16 ? REDUCTIONS : RH_BIT_AND);
}

/* These give "?" for a number that is out of range. */
const char *element_type_name(unsigned type);
const char *reduction_name(unsigned reduction);

/* Combines two arrays of `length` bytes, which need no alignment. `result` may be one of them. */
void reduction_combine(const struct reducer *reducer, void *result, const void *one, const void *other,
                       size_t length);

/* Turns the combination of all `members` arrays into the result, in place. */
void reduction_finish(const struct reducer *reducer, void *result, size_t length, int members);
