/* The kernels against the reference, on each instruction set that this processor has. */
#include "world.h"

#include <fenv.h>
#include <stdlib.h>

enum { COUNT = 1 << 16, WIDEST = 8 };

static uint8_t one[COUNT * WIDEST + 1];
static uint8_t other[COUNT * WIDEST + 1];
static uint8_t result[COUNT * WIDEST + 1];

/* A narrow type gets every value that it has. */
static void fill(rh_type type, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t element = reference_element(type, reference_hash(i, 1));
        reference_store(type, one + 1, i, reference_width(type) <= 2 ? i : element);
        element = reference_element(type, reference_hash(i, 2));
        reference_store(type, other + 1, i, i % 3 ? element : reference_hash(i, 3));
    }
}

static void compare(struct reducer reducer, size_t count, int rounding)
{
    rh_type type = reducer.type;
    assert_int_equal(fesetround(rounding), 0);
    reduction_combine(&reducer, result + 1, one + 1, other + 1, count * type_size(type));
    reduction_finish(&reducer, result + 1, count * type_size(type), 7);
    assert_int_equal(fegetround(), rounding);
    assert_int_equal(fesetround(FE_TONEAREST), 0);
    for (size_t i = 0; i < count; i++) {
        uint64_t a = reference_load(type, one + 1, i);
        uint64_t b = reference_load(type, other + 1, i);
        uint64_t expected = reference_combine(type, reducer.reduction, a, b);
        if (reducer.reduction == RH_AVERAGE)
            expected = reference_divide(type, expected, 7);
        if (reference_load(type, result + 1, i) != expected)
            fail_msg("%s of the %s %#llx and %#llx is wrong with instruction set %d",
                     reduction_name(reducer.reduction), element_type_name(type), (unsigned long long)a,
                     (unsigned long long)b, reducer.instructions);
    }
}

static void compare_all(size_t count, int rounding)
{
    for (rh_type type = 0; type <= RH_FLOAT64; type++) {
        fill(type, count);
        for (rh_reduction reduction = 0; reduction_applies(reduction, type); reduction++)
            for (enum instruction_set set = 0; set <= reduction_instructions(); set++)
                compare((struct reducer){type, reduction, set}, count, rounding);
    }
}

static void every_kernel_gives_the_bits_of_the_reference(void **state)
{
    (void)state;
    compare_all(COUNT, FE_TONEAREST);
    for (size_t count = 0; count < 70; count++)
        compare_all(count, FE_TONEAREST);
}

static void signed_zeros_and_nans_have_one_result(void **state)
{
    (void)state;
    const uint32_t left[] = {0, 0x80000000, 0xffc12345, 0x3f800000};
    const uint32_t right[] = {0x80000000, 0, 0x3f800000, 0x7f800001};
    const uint32_t least[] = {0x80000000, 0x80000000, 0x7fc00000, 0x7fc00000};
    const uint32_t most[] = {0, 0, 0x7fc00000, 0x7fc00000};
    for (enum instruction_set set = 0; set <= reduction_instructions(); set++) {
        reduction_combine(&(struct reducer){RH_FLOAT32, RH_MIN, set}, result, left, right, sizeof left);
        assert_memory_equal(result, least, sizeof least);
        reduction_combine(&(struct reducer){RH_FLOAT32, RH_MAX, set}, result, left, right, sizeof left);
        assert_memory_equal(result, most, sizeof most);
    }
}

static void the_rounding_mode_of_the_program_changes_nothing(void **state)
{
    (void)state;
    compare_all(1000, FE_UPWARD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_gives_the_bits_of_the_reference),
        cmocka_unit_test(signed_zeros_and_nans_have_one_result),
        cmocka_unit_test(the_rounding_mode_of_the_program_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
