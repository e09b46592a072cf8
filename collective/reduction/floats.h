/* Floating-point numbers as their bits. Nothing here branches, so loops over these functions become vector
 * code. The conversions are done by hand because not every processor has instructions for them. */
#pragma once

#include <stdint.h>
#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* The bits of positive infinity, and of the positive quiet NaN. */
#define FLOAT16_INFINITY ((uint16_t)0x7c00)
#define BFLOAT16_INFINITY ((uint16_t)0x7f80)
#define FLOAT32_INFINITY ((uint32_t)0x7f800000)
#define FLOAT64_INFINITY ((uint64_t)0x7ff << 52)
#define FLOAT16_NAN ((uint16_t)0x7e00)
#define BFLOAT16_NAN ((uint16_t)0x7fc0)
#define FLOAT32_NAN ((uint32_t)0x7fc00000)
#define FLOAT64_NAN ((uint64_t)0xfff << 51)

ALWAYS_INLINE float float32_value(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

ALWAYS_INLINE uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Processors differ in the NaNs that they produce, so the four functions *_bits() return only one. */
ALWAYS_INLINE uint32_t float32_bits(float value)
{
    return __builtin_isnan(value) ? FLOAT32_NAN : bits_of(value);
}

ALWAYS_INLINE double float64_value(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

ALWAYS_INLINE uint64_t float64_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return __builtin_isnan(value) ? FLOAT64_NAN : bits;
}

/* Drops the lowest `count` bits, and rounds to the nearest or else to the even. */
ALWAYS_INLINE uint32_t round_off(uint32_t bits, unsigned count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

ALWAYS_INLINE float bfloat16_value(uint16_t bits)
{
    return float32_value((uint32_t)bits << 16);
}

ALWAYS_INLINE uint16_t bfloat16_bits(float value)
{
    return (uint16_t)round_off(float32_bits(value), 16);
}

enum { FLOAT16_DROPPED_BITS = 13, FLOAT16_REBIAS = (127 - 15) << 23, FLOAT16_LEAST_NORMAL = 0x400 };

ALWAYS_INLINE float float16_value(uint16_t bits)
{
    uint32_t magnitude = bits & 0x7fffU;
    uint32_t subnormal = bits_of((float)(int32_t)magnitude * 0x1p-24F);
    uint32_t wide = (magnitude << FLOAT16_DROPPED_BITS) + FLOAT16_REBIAS;
    wide = magnitude >= FLOAT16_INFINITY ? wide | FLOAT32_INFINITY : wide;
    wide = magnitude < FLOAT16_LEAST_NORMAL ? subnormal : wide;
    return float32_value(wide | (bits & 0x8000U) << 16);
}

/* The last bit of 0.5 is worth as much as that of a subnormal float16, so an addition rounds to one. */
ALWAYS_INLINE uint16_t float16_bits(float value)
{
    uint32_t wide = float32_bits(value);
    uint32_t magnitude = wide & INT32_MAX;
    uint32_t subnormal = bits_of(float32_value(magnitude) + 0.5F) - bits_of(0.5F);
    uint32_t bits = round_off(magnitude - FLOAT16_REBIAS, FLOAT16_DROPPED_BITS);
    bits = bits > FLOAT16_INFINITY ? FLOAT16_INFINITY : bits;
    bits = magnitude < bits_of(0x1p-14F) ? subnormal : bits;
    bits = magnitude > FLOAT32_INFINITY ? FLOAT16_NAN : bits;
    return (uint16_t)(bits | (wide >> 16 & 0x8000U));
}
