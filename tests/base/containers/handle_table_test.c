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
    struct slots slots;
    struct thing *things[COUNT];
    slots_init(&slots, sizeof(struct thing), 0);
    for (size_t i = 0; i < COUNT; i++) {
        things[i] = slots_take(&slots);
        things[i]->value = i;
    }
    for (size_t i = 0; i < COUNT; i++) {
        assert_ptr_equal(slots_find(&slots, things[i]->slot.id), things[i]);
        assert_int_equal(things[i]->value, i);
    }
    size_t in_use = 0;
    for (size_t index = 0; index <= slots.count; index++)
        in_use += slots_at(&slots, index) != NULL;
    assert_int_equal(in_use, COUNT);
    slots_free(&slots);
}

static void id_dies_with_its_object_even_as_the_generation_wraps(void **state)
{
    (void)state;
    struct slots slots;
    slots_init(&slots, sizeof(struct thing), UINT32_MAX - 4);
    uint64_t stale = 0;
    for (int i = 0; i < 8; i++) {
        struct thing *thing = slots_take(&slots);
        assert_null(slots_find(&slots, stale));
        stale = thing->slot.id;
        assert_int_not_equal(stale, 0);
        slots_give(&slots, &thing->slot);
        assert_null(slots_find(&slots, stale));
        assert_null(slots_find(&slots, thing->slot.id));
    }
    assert_int_equal(slots.count, SLOTS_PER_CHUNK);
    slots_free(&slots);
}

static void foreign_and_made_up_ids_find_nothing(void **state)
{
    (void)state;
    struct slots one;
    struct slots other;
    slots_init(&one, sizeof(struct thing), 100);
    slots_init(&other, sizeof(struct thing), 200);
    assert_null(slots_find(&one, 0));
    assert_non_null(slots_take(&one));
    assert_null(slots_find(&one, ((struct thing *)slots_take(&other))->slot.id));
    assert_null(slots_find(&one, UINT64_MAX));
    slots_free(&one);
    slots_free(&other);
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
