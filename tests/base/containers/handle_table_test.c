#include "base/containers/handle_table.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct thing {
    struct slot slot;
    size_t value;
};

static void objects_are_found_by_id_and_do_not_move(void **state)
{
    (void)state;
    enum { COUNT = 3 * SLOTS_PER_CHUNK + 1 };
    struct handle_table slots;
    struct thing *things[COUNT];
    handle_table_init(&slots, sizeof(struct thing), 0);
    for (size_t i = 0; i < COUNT; i++) {
        things[i] = handle_table_take(&slots);
        things[i]->value = i;
    }
    for (size_t i = 0; i < COUNT; i++) {
        assert_ptr_equal(handle_table_find(&slots, things[i]->slot.id), things[i]);
        assert_int_equal(things[i]->value, i);
    }
    size_t in_use = 0;
    for (size_t index = 0; index <= slots.count; index++)
        in_use += handle_table_at(&slots, index) != NULL;
    assert_int_equal(in_use, COUNT);
    handle_table_free(&slots);
}

static void id_dies_with_its_object_even_as_the_generation_wraps(void **state)
{
    (void)state;
    struct handle_table slots;
    handle_table_init(&slots, sizeof(struct thing), UINT32_MAX - 4);
    uint64_t stale = 0;
    for (int i = 0; i < 8; i++) {
        struct thing *thing = handle_table_take(&slots);
        assert_null(handle_table_find(&slots, stale));
        stale = thing->slot.id;
        assert_int_not_equal(stale, 0);
        handle_table_give(&slots, &thing->slot);
        assert_null(handle_table_find(&slots, stale));
        assert_null(handle_table_find(&slots, thing->slot.id));
    }
    assert_int_equal(slots.count, SLOTS_PER_CHUNK);
    handle_table_free(&slots);
}

static void foreign_and_made_up_ids_find_nothing(void **state)
{
    (void)state;
    struct handle_table one;
    struct handle_table other;
    handle_table_init(&one, sizeof(struct thing), 100);
    handle_table_init(&other, sizeof(struct thing), 200);
    assert_null(handle_table_find(&one, 0));
    assert_non_null(handle_table_take(&one));
    assert_null(handle_table_find(&one, ((struct thing *)handle_table_take(&other))->slot.id));
    assert_null(handle_table_find(&one, UINT64_MAX));
    handle_table_free(&one);
    handle_table_free(&other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(objects_are_found_by_id_and_do_not_move),
        cmocka_unit_test(id_dies_with_its_object_even_as_the_generation_wraps),
        cmocka_unit_test(foreign_and_made_up_ids_find_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
