#include "dataplane/rma/accumulate.h"

#include "base/cursor.h"

#include <string.h>

static bool is_float(rh_type type)
{
    return type == RH_FLOAT32 || type == RH_FLOAT64;
}

unsigned accumulation_width(const struct accumulation *accumulation)
{
    rh_atomic_kind kind = accumulation->kind;
    bool is_bitwise = kind == RH_AND || kind == RH_OR || kind == RH_XOR || kind == RH_MASKED_SWAP;
    if ((unsigned)kind > RH_SWAP_IF_GREATER_OR_EQUAL)
        return 0;
    if (is_float(accumulation->type))
        return is_bitwise ? 0 : accumulation->type == RH_FLOAT32 ? sizeof(float) : sizeof(double);
    return (unsigned)accumulation->type <= RH_UINT64 ? 1U << accumulation->type / 2 : 0;
}

/* ---- Arithmetic ---- */

static double to_real(rh_type type, uint64_t bits)
{
    float narrow;
    double wide;
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return type == RH_FLOAT32 ? narrow : wide;
}

/* A sum or a product of floats that is rounded to double first still comes out right. */
static uint64_t from_real(rh_type type, double value)
{
    uint32_t narrow;
    uint64_t wide;
    memcpy(&narrow, &(float){(float)value}, sizeof narrow);
    memcpy(&wide, &value, sizeof wide);
    return type == RH_FLOAT32 ? narrow : wide;
}

static bool is_less(rh_type type, uint64_t one, uint64_t other)
{
    if (is_float(type))
        return to_real(type, one) < to_real(type, other);
    bool is_signed = type % 2 == RH_INT8 % 2;
    uint64_t sign = (uint64_t)is_signed << ((8U << type / 2) - 1);
    return (one ^ sign) < (other ^ sign);
}

static bool is_equal(rh_type type, uint64_t one, uint64_t other)
{
    return is_float(type) ? to_real(type, one) == to_real(type, other) : one == other;
}

static uint64_t from_truth(rh_type type, bool truth)
{
    return is_float(type) ? from_real(type, truth) : truth;
}

static bool stores_operand(rh_atomic_kind kind, rh_type type, uint64_t old, uint64_t operand,
                           uint64_t expected)
{
    switch (kind) {
    case RH_KEEP_LESSER:
        return is_less(type, operand, old);
    case RH_KEEP_GREATER:
        return is_less(type, old, operand);
    case RH_COMPARE_SWAP:
        return is_equal(type, expected, old);
    case RH_SWAP_IF_UNEQUAL:
        return !is_equal(type, expected, old);
    case RH_SWAP_IF_LESS:
        return is_less(type, expected, old);
    case RH_SWAP_IF_LESS_OR_EQUAL:
        return is_less(type, expected, old) || is_equal(type, expected, old);
    case RH_SWAP_IF_GREATER:
        return is_less(type, old, expected);
    case RH_SWAP_IF_GREATER_OR_EQUAL:
        return is_less(type, old, expected) || is_equal(type, expected, old);
    default:
        return kind == RH_SWAP;
    }
}

static uint64_t combine(rh_atomic_kind kind, rh_type type, uint64_t old, uint64_t operand, uint64_t expected)
{
    switch (kind) {
    case RH_ADD:
        return is_float(type) ? from_real(type, to_real(type, old) + to_real(type, operand)) : old + operand;
    case RH_MULTIPLY:
        return is_float(type) ? from_real(type, to_real(type, old) * to_real(type, operand)) : old * operand;
    case RH_AND:
        return old & operand;
    case RH_OR:
        return old | operand;
    case RH_XOR:
        return old ^ operand;
    case RH_MASKED_SWAP:
        return (operand & expected) | (old & ~expected);
    case RH_LOGICAL_AND:
        return from_truth(type, !is_equal(type, old, 0) && !is_equal(type, operand, 0));
    case RH_LOGICAL_OR:
        return from_truth(type, !is_equal(type, old, 0) || !is_equal(type, operand, 0));
    case RH_LOGICAL_XOR:
        return from_truth(type, is_equal(type, old, 0) != is_equal(type, operand, 0));
    default:
        return stores_operand(kind, type, old, operand, expected) ? operand : old;
    }
}

/* ---- Memory ---- */

static uint64_t load(const void *element, unsigned width)
{
    switch (width) {
    case 1:
        return __atomic_load_n((const uint8_t *)element, __ATOMIC_SEQ_CST);
    case 2:
        return __atomic_load_n((const uint16_t *)element, __ATOMIC_SEQ_CST);
    case 4:
        return __atomic_load_n((const uint32_t *)element, __ATOMIC_SEQ_CST);
    default:
        return __atomic_load_n((const uint64_t *)element, __ATOMIC_SEQ_CST);
    }
}

static bool replace(void *element, unsigned width, uint64_t old, uint64_t value)
{
    switch (width) {
    case 1:
        return __sync_bool_compare_and_swap((uint8_t *)element, (uint8_t)old, (uint8_t)value);
    case 2:
        return __sync_bool_compare_and_swap((uint16_t *)element, (uint16_t)old, (uint16_t)value);
    case 4:
        return __sync_bool_compare_and_swap((uint32_t *)element, (uint32_t)old, (uint32_t)value);
    default:
        return __sync_bool_compare_and_swap((uint64_t *)element, old, value);
    }
}

/* The arrays are in the wire's byte order. */
static uint64_t item_of(const void *array, size_t at, unsigned width)
{
    struct cursor cursor = cursor_over((const uint8_t *)array + at, width);
    return cursor_get(&cursor, width);
}

void accumulation_apply(const struct accumulation *accumulation, void *elements)
{
    unsigned width = accumulation_width(accumulation);
    bool changes = accumulation_has_operands(accumulation);
    struct cursor fetched = cursor_over(accumulation->fetched, accumulation->count * width);
    for (size_t at = 0; at < accumulation->count * width; at += width) {
        uint8_t *element = (uint8_t *)elements + at;
        uint64_t operand = changes ? item_of(accumulation->operands, at, width) : 0;
        uint64_t expected =
            accumulation_has_expected(accumulation) ? item_of(accumulation->expected, at, width) : 0;
        uint64_t old = load(element, width);
        while (changes && !replace(element, width, old,
                                   combine(accumulation->kind, accumulation->type, old, operand, expected)))
            old = load(element, width);
        if (accumulation->fetched)
            cursor_put(&fetched, old, width);
    }
}

void accumulation_reorder(void *array, size_t count, unsigned width)
{
    for (uint8_t *item = array; __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ && count--; item += width) {
        struct cursor cursor = cursor_over(item, width);
        uint64_t value = cursor_get(&cursor, width);
        memcpy(item, (uint8_t *)(&value + 1) - width, width);
    }
}
