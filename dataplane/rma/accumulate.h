/* Changing an array, one element at a time, atomically against every process that has it mapped. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

struct accumulation {
    rh_atomic_kind kind;
    rh_type type;
    size_t count;
    const void *operands;
    const void *expected;
    void *fetched; /* or NULL */
};

/* The bytes in one element, or 0 if the kind does not apply to the type. Either may be any number. */
unsigned accumulation_width(const struct accumulation *accumulation);

static inline bool accumulation_has_operands(const struct accumulation *accumulation)
{
    return accumulation->kind != RH_FETCH_ONLY;
}

static inline bool accumulation_has_expected(const struct accumulation *accumulation)
{
    return accumulation->kind == RH_COMPARE_SWAP || accumulation->kind >= RH_MASKED_SWAP;
}

/* Of the operands and the expected elements together. */
static inline size_t accumulation_wire_length(const struct accumulation *accumulation)
{
    size_t arrays = (size_t)accumulation_has_operands(accumulation) + accumulation_has_expected(accumulation);
    return arrays * accumulation->count * accumulation_width(accumulation);
}

/* The three arrays are little-endian, as on the wire, and need no alignment. The elements are aligned. */
void accumulation_apply(const struct accumulation *accumulation, void *elements);

/* Turns an array from this host's byte order into the wire's, or back. */
void accumulation_reorder(void *array, size_t count, unsigned width);
