#include "base/containers/map.h"

#include <stdlib.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void empty_map_needs_no_setup(void **state)
{
    (void)state;
    struct map map = {0};
    size_t position = 0;
    assert_null(map_get(&map, map_key(0, 0)));
    assert_null(map_remove(&map, map_key(0, 0)));
    assert_null(map_next(&map, &position));
    map_free(&map);
}

static void map_agrees_with_an_array_through_random_changes(void **state)
{
    (void)state;
    enum { SIDE = 24, KEYS = SIDE * SIDE, CHANGES = 50000 };
    static char values[CHANGES];
    void *model[KEYS] = {0};
    struct map map = {0};
    unsigned seed = 1;
    for (size_t change = 0; change < CHANGES; change++) {
        size_t slot = (size_t)rand_r(&seed) % KEYS;
        struct map_key key = map_key(slot / SIDE, slot % SIDE);
        assert_ptr_equal(map_get(&map, key), model[slot]);
        if (rand_r(&seed) % 2) {
            model[slot] = &values[change];
            assert_true(map_put(&map, key, model[slot]));
        } else {
            assert_ptr_equal(map_remove(&map, key), model[slot]);
            model[slot] = NULL;
        }
    }

    size_t position = 0;
    for (char *value; (value = map_next(&map, &position));)
        ++*value;
    size_t count = 0;
    for (size_t slot = 0; slot < KEYS; slot++) {
        assert_true(!model[slot] || *(char *)model[slot] == 1);
        count += model[slot] != NULL;
    }
    assert_int_equal(map.count, count);
    map_free(&map);
}

static void a_large_map_shrinks_as_it_empties(void **state)
{
    (void)state;
    enum { MANY = 100000 };
    struct map map = {0};
    for (uint64_t key = 0; key < MANY; key++)
        assert_true(map_put(&map, map_key(key, 0), &map));
    size_t largest = map.capacity;
    for (uint64_t key = 0; key < MANY; key++)
        assert_non_null(map_remove(&map, map_key(key, 0)));
    assert_true(map.capacity < largest / 8);
    map_free(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(empty_map_needs_no_setup),
        cmocka_unit_test(map_agrees_with_an_array_through_random_changes),
        cmocka_unit_test(a_large_map_shrinks_as_it_empties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
