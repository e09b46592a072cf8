#include "base/containers/treap.h"

#include "base/hash.h"

#include <stdbool.h>
#include <stdio.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { COUNT = 500, STEPS = 5000 };

static struct item {
    struct treap_node node;
    char name[8];
    bool is_in;
} items[COUNT];

static const struct treap_node *first_from(size_t index)
{
    while (index < COUNT && !items[index].is_in)
        index++;
    return index < COUNT ? &items[index].node : NULL;
}

static void it_agrees_with_a_sorted_array(void **state)
{
    (void)state;
    struct treap set = {0};
    for (size_t i = 0; i < COUNT; i++) {
        snprintf(items[i].name, sizeof items[i].name, "%04zu", i);
        items[i].node.name = items[i].name;
    }
    for (uint64_t step = 0; step < STEPS; step++) {
        struct item *changed = &items[hash_add(1, step) % COUNT];
        (changed->is_in ? treap_remove : treap_insert)(&set, &changed->node);
        changed->is_in = !changed->is_in;
        size_t asked = hash_add(2, step) % COUNT;
        assert_ptr_equal(treap_find(&set, items[asked].name), items[asked].is_in ? &items[asked].node : NULL);
        assert_ptr_equal(treap_from(&set, items[asked].name), first_from(asked));
        assert_ptr_equal(treap_after(&set, items[asked].name), first_from(asked + 1));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_agrees_with_a_sorted_array)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
