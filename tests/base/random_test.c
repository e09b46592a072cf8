#include "base/random.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void long_request_is_filled_to_its_end(void **state)
{
    (void)state;
    static char one[1 << 16];
    static char other[sizeof one];
    assert_true(random_fill(one, sizeof one));
    assert_true(random_fill(other, sizeof other));
    assert_memory_not_equal(one + sizeof one - 16, other + sizeof one - 16, 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_request_is_filled_to_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
