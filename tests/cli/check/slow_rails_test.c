#include "base/compiler.h"
#include "cli/check/paths/slow_rails.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define RAIL(name, microseconds, megabytes, ...)                                                             \
    {                                                                                                        \
        .interface = #name, .measures = {                                                                    \
            [MEASURE_LATENCY_NS] = (microseconds)*1000ULL,                                                   \
            [MEASURE_BYTES_PER_SECOND] = (megabytes)*1000000ULL,                                             \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
    }

static void a_slower_network_is_no_fault(void **state)
{
    (void)state;
    struct path_result rails[] = {RAIL(e0, 10, 1200), RAIL(e1, 200, 110), RAIL(e0, 25, 700),
                                  RAIL(e1, 210, 100)};
    slow_rails_mark(rails, COUNT_OF(rails));
    for (size_t i = 0; i < COUNT_OF(rails); i++)
        assert_int_equal(rails[i].measures[MEASURE_CONDITION], CONDITION_OK);
}

static void each_slow_rail_has_its_cause(void **state)
{
    (void)state;
    struct path_result rails[] = {
        RAIL(e0, 20, 1000, [MEASURE_OWN_MBITS] = 10000, [MEASURE_FAR_MBITS] = 10000),
        RAIL(e0, 20, 1000, [MEASURE_OWN_MBITS] = 10000, [MEASURE_FAR_MBITS] = 10000),
        RAIL(e0, 20, 12, [MEASURE_OWN_MBITS] = 100, [MEASURE_FAR_MBITS] = 10000),
        RAIL(e0, 20, 12, [MEASURE_OWN_MBITS] = 10000, [MEASURE_FAR_MBITS] = 100),
        RAIL(e0, 20, 300, [MEASURE_RETRANSMITS] = 57),
        RAIL(e0, 900, 1000),
    };
    slow_rails_mark(rails, COUNT_OF(rails));
    assert_int_equal(rails[1].measures[MEASURE_CONDITION], CONDITION_OK);
    assert_string_equal(
        rails[2].cause,
        "12.0 MB/s where 1000.0 is usual; the sender's device runs at 100 Mbit/s, and others at 10000");
    assert_string_equal(
        rails[3].cause,
        "12.0 MB/s where 1000.0 is usual; the receiver's device runs at 100 Mbit/s, and others at 10000");
    assert_string_equal(rails[4].cause,
                        "300.0 MB/s where 1000.0 is usual; it loses packets (57 were sent again)");
    assert_string_equal(rails[5].cause,
                        "900.0 us where 20.0 is usual; it loses no packets, so look for a busy host, "
                        "or a shared or limited link");
}

static void another_ranks_result_is_validated(void **state)
{
    (void)state;
    struct path_result path = {.from = 1, .cause = "one\033[2J\ntwo"};
    memset(path.interface, '\a', sizeof path.interface);
    assert_true(path_result_validate(&path, 2));
    assert_string_equal(path.interface, "???????????????");
    assert_string_equal(path.cause, "one?[2J\ntwo");
    assert_false(path_result_validate(&(struct path_result){.from = 2}, 2));
    assert_false(path_result_validate(&(struct path_result){.measures[MEASURE_TO] = 2}, 2));
    assert_false(path_result_validate(&(struct path_result){.measures[MEASURE_CONDITION] = CONDITIONS}, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slower_network_is_no_fault),
        cmocka_unit_test(each_slow_rail_has_its_cause),
        cmocka_unit_test(another_ranks_result_is_validated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
