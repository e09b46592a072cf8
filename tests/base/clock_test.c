#include "base/clock.h"

#include <limits.h>
#include <stddef.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void negative_timeout_never_ends(void **state)
{
    (void)state;
    assert_int_equal(clock_deadline(SECOND, -1), NEVER);
    assert_int_equal(clock_timeout_ms(SECOND, NEVER), -1);
}

static void timeout_is_rounded_up_and_bounded(void **state)
{
    (void)state;
    assert_int_equal(clock_timeout_ms(0, 1), 1);
    assert_int_equal(clock_timeout_ms(0, MILLISECOND + 1), 2);
    assert_int_equal(clock_timeout_ms(SECOND, 0), 0);
    assert_int_equal(clock_timeout_ms(SECOND, clock_deadline(SECOND, INT_MAX)), INT_MAX);
    assert_int_equal(clock_timeout_ms(SECOND, NEVER - 1), INT_MAX);
    assert_int_equal(clock_timeout_ms(0, NEVER - 1), INT_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(negative_timeout_never_ends),
        cmocka_unit_test(timeout_is_rounded_up_and_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
