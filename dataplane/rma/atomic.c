#include "dataplane/rma/atomic.h"

#include <string.h>

static uint64_t combine(rh_atomic_kind kind, uint64_t old, uint64_t operand, uint64_t expected)
{
    switch (kind) {
    case RH_ADD:
        return old + operand;
    case RH_AND:
        return old & operand;
    case RH_OR:
        return old | operand;
    case RH_XOR:
        return old ^ operand;
    case RH_SWAP:
        return operand;
    default:
        return old == expected ? operand : old;
    }
}

static uint64_t update_32(uint32_t *word, rh_atomic_kind kind, uint64_t operand, uint64_t expected)
{
    uint32_t old = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(word, &old, (uint32_t)combine(kind, old, operand, (uint32_t)expected),
                                        true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
        continue;
    return old;
}

static uint64_t update_64(uint64_t *word, rh_atomic_kind kind, uint64_t operand, uint64_t expected)
{
    uint64_t old = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(word, &old, combine(kind, old, operand, expected), true,
                                        __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
        continue;
    return old;
}

uint64_t atomic_update(void *word, unsigned width, rh_atomic_kind kind, uint64_t operand, uint64_t expected)
{
    return width == 4 ? update_32(word, kind, operand, expected) : update_64(word, kind, operand, expected);
}

void atomic_store_fetched(const struct layout *variable, uint64_t value)
{
    if (variable->total == sizeof(uint32_t))
        memcpy(layout_pointer(variable->base), &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
    else if (variable->total)
        memcpy(layout_pointer(variable->base), &value, sizeof value);
}
