#include "collective/reduction/reduction.h"

#include "base/compiler.h"
#include "collective/reduction/floats.h"

/* One loop over `one` and `other`, whose elements are called a and b. */
#define EACH(type, expression)                                                                               \
    do {                                                                                                     \
        typedef type element __attribute__((aligned(1), may_alias));                                         \
        _Pragma("omp simd") for (size_t i = 0; i < length / sizeof(type); i++)                               \
        {                                                                                                    \
            type a = ((const element *)one)[i];                                                              \
            __attribute__((unused)) type b = ((const element *)other)[i];                                    \
            ((element *)result)[i] = (type)(expression);                                                     \
        }                                                                                                    \
    } while (0)

/* A kernel combines two arrays. With `members` above 0, it divides the first by that instead. */
#define KERNEL_PARAMETERS                                                                                    \
    rh_reduction reduction, void *result, const void *one, const void *other, size_t length, int members
#define KERNEL_ARGUMENTS reduction, result, one, other, length, members

/* Unsigned arithmetic wraps, and has the same bits as signed arithmetic would. */
#define INTEGER_KERNEL(bits)                                                                                 \
    ALWAYS_INLINE void kernel_int##bits(bool is_signed, KERNEL_PARAMETERS)                                   \
    {                                                                                                        \
        uint##bits##_t sign = (uint##bits##_t)((uint64_t)is_signed << ((bits)-1));                           \
        if (members && is_signed)                                                                            \
            EACH(int##bits##_t, a / members);                                                                \
        else if (members)                                                                                    \
            EACH(uint##bits##_t, a / (unsigned)members);                                                     \
        else if (reduction == RH_PRODUCT)                                                                    \
            EACH(uint##bits##_t, 1U * a * b);                                                                \
        else if (reduction == RH_MIN)                                                                        \
            EACH(uint##bits##_t, (a ^ sign) < (b ^ sign) ? a : b);                                           \
        else if (reduction == RH_MAX)                                                                        \
            EACH(uint##bits##_t, (a ^ sign) > (b ^ sign) ? a : b);                                           \
        else                                                                                                 \
            EACH(uint##bits##_t, a + b);                                                                     \
    }

/* Floats compare as signed integers do once the other bits of a negative one are flipped. A float32 is
 * precise enough that rounding to it first does not change a narrower sum or product. */
#define FLOAT_KERNEL(name, bits, real, infinity, nan)                                                        \
    ALWAYS_INLINE int##bits##_t name##_order(uint##bits##_t a)                                               \
    {                                                                                                        \
        return (int##bits##_t)((int##bits##_t)a < 0 ? a ^ INT##bits##_MAX : a);                              \
    }                                                                                                        \
                                                                                                             \
    ALWAYS_INLINE uint##bits##_t name##_pick(uint##bits##_t a, uint##bits##_t b, bool first)                 \
    {                                                                                                        \
        uint##bits##_t larger = (uint##bits##_t)MAX(a & INT##bits##_MAX, b & INT##bits##_MAX);               \
        uint##bits##_t picked = first ? a : b;                                                               \
        return larger > (infinity) ? (nan) : picked;                                                         \
    }                                                                                                        \
                                                                                                             \
    ALWAYS_INLINE void kernel_##name(KERNEL_PARAMETERS)                                                      \
    {                                                                                                        \
        if (members)                                                                                         \
            EACH(uint##bits##_t, name##_bits(name##_value(a) / (real)members));                              \
        else if (reduction == RH_PRODUCT)                                                                    \
            EACH(uint##bits##_t, name##_bits(name##_value(a) * name##_value(b)));                            \
        else if (reduction == RH_MIN)                                                                        \
            EACH(uint##bits##_t, name##_pick(a, b, name##_order(a) < name##_order(b)));                      \
        else if (reduction == RH_MAX)                                                                        \
            EACH(uint##bits##_t, name##_pick(a, b, name##_order(a) > name##_order(b)));                      \
        else                                                                                                 \
            EACH(uint##bits##_t, name##_bits(name##_value(a) + name##_value(b)));                            \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-signed-char-misuse, cert-str34-c) */
INTEGER_KERNEL(8)
INTEGER_KERNEL(16)
INTEGER_KERNEL(32)
INTEGER_KERNEL(64)
FLOAT_KERNEL(float16, 16, float, FLOAT16_INFINITY, FLOAT16_NAN)
FLOAT_KERNEL(bfloat16, 16, float, BFLOAT16_INFINITY, BFLOAT16_NAN)
FLOAT_KERNEL(float32, 32, float, FLOAT32_INFINITY, FLOAT32_NAN)
FLOAT_KERNEL(float64, 64, double, FLOAT64_INFINITY, FLOAT64_NAN)
/* NOLINTEND(bugprone-macro-parentheses, bugprone-signed-char-misuse, cert-str34-c) */

ALWAYS_INLINE void kernel_bitwise(rh_reduction reduction, void *result, const void *one, const void *other,
                                  size_t length)
{
    if (reduction == RH_BIT_AND)
        EACH(uint8_t, a & b);
    else if (reduction == RH_BIT_OR)
        EACH(uint8_t, a | b);
    else
        EACH(uint8_t, a ^ b);
}

ALWAYS_INLINE void kernel(rh_type type, KERNEL_PARAMETERS)
{
    if (reduction >= RH_BIT_AND)
        kernel_bitwise(reduction, result, one, other, length);
    else if (type == RH_FLOAT32)
        kernel_float32(KERNEL_ARGUMENTS);
    else if (type == RH_FLOAT64)
        kernel_float64(KERNEL_ARGUMENTS);
    else if (type == RH_BFLOAT16)
        kernel_bfloat16(KERNEL_ARGUMENTS);
    else if (type == RH_FLOAT16)
        kernel_float16(KERNEL_ARGUMENTS);
    else if (type >= RH_INT64)
        kernel_int64(type == RH_INT64, KERNEL_ARGUMENTS);
    else if (type >= RH_INT32)
        kernel_int32(type == RH_INT32, KERNEL_ARGUMENTS);
    else if (type >= RH_INT16)
        kernel_int16(type == RH_INT16, KERNEL_ARGUMENTS);
    else
        kernel_int8(type == RH_INT8, KERNEL_ARGUMENTS);
}

/* ---- The same source, compiled for each instruction set ---- */

static NOINLINE void kernel_baseline(rh_type type, KERNEL_PARAMETERS)
{
    kernel(type, KERNEL_ARGUMENTS);
}

#ifdef __x86_64__
static __attribute__((target("avx2"))) void kernel_avx2(rh_type type, KERNEL_PARAMETERS)
{
    kernel(type, KERNEL_ARGUMENTS);
}

static __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl"))) void kernel_avx512(rh_type type,
                                                                                        KERNEL_PARAMETERS)
{
    kernel(type, KERNEL_ARGUMENTS);
}
#endif

static void (*const kernels[])(rh_type type, KERNEL_PARAMETERS) = {
    [INSTRUCTIONS_BASELINE] = kernel_baseline,
#ifdef __x86_64__
    [INSTRUCTIONS_AVX2] = kernel_avx2,
    [INSTRUCTIONS_AVX512] = kernel_avx512,
#endif
};

enum instruction_set reduction_instructions(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return INSTRUCTIONS_AVX512;
    if (__builtin_cpu_supports("avx2"))
        return INSTRUCTIONS_AVX2;
#endif
    return INSTRUCTIONS_BASELINE;
}

/* ---- The thread's floating-point mode ----
 *
 * A program may round differently or flush subnormals to zero, as -ffast-math makes it do. */

#if defined(__x86_64__)
enum { DEFAULT_MODE = 0x1f80, STATUS_FLAGS = 0x3f };

static uint64_t get_mode(void)
{
    return __builtin_ia32_stmxcsr();
}

static void set_mode(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { DEFAULT_MODE = 0, STATUS_FLAGS = 0 };

static uint64_t get_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
enum { DEFAULT_MODE = 0, STATUS_FLAGS = 0 };

static uint64_t get_mode(void)
{
    return DEFAULT_MODE;
}

static void set_mode(uint64_t mode)
{
    (void)mode;
}
#endif

static void run_kernel(const struct reducer *reducer, void *result, const void *one, const void *other,
                       size_t length, int members)
{
    uint64_t mode = get_mode();
    bool differs = (mode | STATUS_FLAGS) != (DEFAULT_MODE | STATUS_FLAGS);
    if (UNLIKELY(differs))
        set_mode(DEFAULT_MODE);
    kernels[reducer->instructions](reducer->type, reducer->reduction, result, one, other, length, members);
    if (UNLIKELY(differs))
        set_mode(mode);
}

void reduction_combine(const struct reducer *reducer, void *result, const void *one, const void *other,
                       size_t length)
{
    run_kernel(reducer, result, one, other, length, 0);
}

void reduction_finish(const struct reducer *reducer, void *result, size_t length, int members)
{
    if (reducer->reduction == RH_AVERAGE && members > 1)
        run_kernel(reducer, result, result, result, length, members);
}

const char *element_type_name(unsigned type)
{
    static const char *const names[TYPES] = {"int8",  "uint8",  "int16",   "uint16",   "int32",   "uint32",
                                             "int64", "uint64", "float16", "bfloat16", "float32", "float64"};
    return type < TYPES ? names[type] : "?";
}

const char *reduction_name(unsigned reduction)
{
    static const char *const names[REDUCTIONS] = {"sum",     "product",     "minimum",    "maximum",
                                                  "average", "bitwise and", "bitwise or", "bitwise xor"};
    return reduction < REDUCTIONS ? names[reduction] : "?";
}
