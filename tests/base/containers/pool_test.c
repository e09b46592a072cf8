#include "base/containers/pool.h"

#include <stdint.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void memory_is_used_again_for_a_similar_size(void **state)
{
    (void)state;
    struct pool pool = {.limit = 1 << 20};
    void *first = pool_take(&pool, 1000);
    pool_give(&pool, first, 1000);
    void *other = pool_take(&pool, 2000);
    assert_ptr_not_equal(other, first);
    assert_ptr_equal(pool_take(&pool, 990), first);
    assert_int_equal(pool.cached, 0);
    pool_give(&pool, first, 990);
    pool_give(&pool, other, 2000);
    pool_give(&pool, NULL, 2000);
    pool_drain(&pool);
    assert_int_equal(pool.cached, 0);
}

static void every_size_gets_enough_and_wastes_a_fifth_at_most(void **state)
{
    (void)state;
    struct pool pool = {.limit = SIZE_MAX};
    for (size_t size = 0; size < 1 << 20; size += 1 + size / 64) {
        pool_give(&pool, memset(pool_take(&pool, size), 1, size), size);
        assert_int_equal(pool.cached, pool_footprint(size));
        assert_in_range(pool.cached - POOL_OVERHEAD, size, size <= 64 ? 64 : size + size / 4);
        pool_drain(&pool);
    }
}

static void pool_keeps_no_more_than_its_limit(void **state)
{
    (void)state;
    struct pool pool = {.limit = 10000};
    for (size_t size = 100; size < 20000; size += 100) {
        pool_give(&pool, pool_take(&pool, size), size);
        assert_in_range(pool.cached, 1, pool.limit);
    }
    pool_drain(&pool);

    struct pool none = {0};
    pool_give(&none, pool_take(&none, 1), 1);
    assert_int_equal(none.cached, 0);
}

static void size_beyond_the_grades_is_not_kept(void **state)
{
    (void)state;
    enum { HUGE = 100 << 20 };
    struct pool pool = {.limit = SIZE_MAX};
    char *memory = pool_take(&pool, HUGE);
    memory[HUGE - 1] = 1;
    pool_give(&pool, memory, HUGE);
    assert_int_equal(pool.cached, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_is_used_again_for_a_similar_size),
        cmocka_unit_test(every_size_gets_enough_and_wastes_a_fifth_at_most),
        cmocka_unit_test(pool_keeps_no_more_than_its_limit),
        cmocka_unit_test(size_beyond_the_grades_is_not_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
