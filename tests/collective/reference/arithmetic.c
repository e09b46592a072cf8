#include "arithmetic.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

uint64_t reference_hash(uint64_t one, uint64_t other)
{
    uint64_t mixed = (one ^ one >> 29) * 0xd6e8feb86659fd93U + other + 1;
    for (int round = 0; round < 2; round++)
        mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93U;
    return mixed ^ mixed >> 32;
}

size_t reference_width(rh_type type)
{
    if (type < RH_FLOAT16)
        return (size_t)1 << type / 2;
    return type <= RH_BFLOAT16 ? 2 : (size_t)4 << (type - RH_FLOAT32);
}

static size_t first_byte(size_t width)
{
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(uint64_t) - width : 0;
}

uint64_t reference_load(rh_type type, const void *array, size_t index)
{
    size_t width = reference_width(type);
    uint64_t element = 0;
    memcpy((char *)&element + first_byte(width), (const char *)array + index * width, width);
    return element;
}

void reference_store(rh_type type, void *array, size_t index, uint64_t element)
{
    size_t width = reference_width(type);
    memcpy((char *)array + index * width, (char *)&element + first_byte(width), width);
}

static uint64_t sign_bit(rh_type type)
{
    return (uint64_t)1 << (8 * reference_width(type) - 1);
}

static uint64_t truncated(rh_type type, uint64_t bits)
{
    return bits & (2 * sign_bit(type) - 1);
}

/* ---- Floats, by way of double ---- */

struct format {
    int fraction; /* bits */
    int bias;
    uint64_t infinity;
};

static struct format format_of(rh_type type)
{
    static const int fractions[] = {10, 7, 23, 52};
    int fraction = fractions[type - RH_FLOAT16];
    uint64_t top = (sign_bit(type) - 1) >> fraction;
    return (struct format){fraction, (int)(top / 2), top << fraction};
}

static double value_of(rh_type type, uint64_t bits)
{
    struct format format = format_of(type);
    uint64_t magnitude = bits & (sign_bit(type) - 1);
    uint64_t one = (uint64_t)1 << format.fraction;
    int exponent = (int)(magnitude >> format.fraction);
    double value = ldexp((double)(magnitude % one + (exponent ? one : 0)),
                         (exponent ? exponent : 1) - format.bias - format.fraction);
    if (magnitude >= format.infinity)
        value = magnitude == format.infinity ? INFINITY : NAN;
    return bits & sign_bit(type) ? -value : value;
}

static uint64_t bits_of(rh_type type, double value)
{
    struct format format = format_of(type);
    uint64_t sign = signbit(value) ? sign_bit(type) : 0;
    if (isnan(value))
        return format.infinity | (uint64_t)1 << (format.fraction - 1);
    if (isinf(value) || value == 0)
        return sign | (value == 0 ? 0 : format.infinity);
    int exponent = ilogb(value) > 1 - format.bias ? ilogb(value) : 1 - format.bias;
    uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(value), format.fraction - exponent));
    uint64_t magnitude = ((uint64_t)(exponent + format.bias - 1) << format.fraction) + significand;
    return sign | (magnitude < format.infinity ? magnitude : format.infinity);
}

static uint64_t combine_floats(rh_type type, rh_reduction reduction, double a, double b)
{
    if (reduction != RH_MIN && reduction != RH_MAX)
        return bits_of(type, reduction == RH_PRODUCT ? a * b : a + b);
    bool a_is_less = a < b || (a == b && signbit(a));
    return bits_of(type, isnan(a) || isnan(b) ? NAN : a_is_less == (reduction == RH_MIN) ? a : b);
}

uint64_t reference_element(rh_type type, uint64_t random)
{
    uint64_t bits = truncated(type, reference_hash(random, 0));
    if (type < RH_FLOAT16 || random % 64 == 0)
        return bits;
    struct format format = format_of(type);
    uint64_t fraction = bits % ((uint64_t)1 << format.fraction);
    uint64_t specials[] = {0, 0, fraction, format.infinity, format.infinity | fraction, format.infinity - 1};
    uint64_t usual = ((uint64_t)format.bias - 3 + random / 64 % 6) << format.fraction | fraction;
    return (bits & sign_bit(type)) | (random % 64 < 4 ? specials[random / 64 % 6] : usual);
}

/* ---- All types ---- */

static bool is_negative(rh_type type, uint64_t bits)
{
    return type % 2 == RH_INT8 && bits & sign_bit(type);
}

uint64_t reference_combine(rh_type type, rh_reduction reduction, uint64_t one, uint64_t other)
{
    if (type >= RH_FLOAT16)
        return combine_floats(type, reduction, value_of(type, one), value_of(type, other));
    bool is_less = is_negative(type, one) == is_negative(type, other) ? one < other : is_negative(type, one);
    uint64_t results[] = {
        [RH_SUM] = one + other,           [RH_PRODUCT] = one * other, [RH_MIN] = is_less ? one : other,
        [RH_MAX] = is_less ? other : one, [RH_AVERAGE] = one + other, [RH_BIT_AND] = one & other,
        [RH_BIT_OR] = one | other,        [RH_BIT_XOR] = one ^ other};
    return truncated(type, results[reduction]);
}

uint64_t reference_divide(rh_type type, uint64_t element, int members)
{
    if (type >= RH_FLOAT16)
        return bits_of(type, value_of(type, element) / members);
    if (is_negative(type, element))
        return truncated(type, -(truncated(type, -element) / (uint64_t)members));
    return element / (uint64_t)members;
}

uint64_t reference_reduce(rh_type type, rh_reduction reduction, uint64_t *elements, int members)
{
    for (size_t count = (size_t)members, left = 1; count > 1; count = left) {
        for (left = 1; 2 * left < count;)
            left *= 2;
        size_t pairs = count - left;
        for (size_t i = 0; i < left; i++)
            elements[i] = i < pairs ? reference_combine(type, reduction, elements[2 * i], elements[2 * i + 1])
                                    : elements[i + pairs];
    }
    return reduction == RH_AVERAGE && members > 1 ? reference_divide(type, elements[0], members)
                                                  : elements[0];
}
