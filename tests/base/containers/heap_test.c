#include "base/containers/heap.h"

#include "base/hash.h"

#include <stdbool.h>
#include <stddef.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { COUNT = 200, KEYS = 20, STEPS = 10000 };

static struct item {
    struct heap_node node;
    int64_t order; /* by key and then by step; 0 while it is out */
} items[COUNT];

static struct item *least(void)
{
    struct item *found = NULL;
    for (struct item *item = items; item < items + COUNT; item++)
        if (item->order && (!found || item->order < found->order))
            found = item;
    return found;
}

static void the_first_is_the_least_and_then_the_oldest(void **state)
{
    (void)state;
    struct heap heap = {0};
    for (uint64_t step = 1; step < STEPS; step++) {
        struct item *item = step % 5 || !least() ? &items[hash_add(1, step) % COUNT] : least();
        int64_t key = (int64_t)(hash_add(2, step) % KEYS);
        if (item->order)
            heap_remove(&heap, &item->node);
        else
            heap_insert(&heap, &item->node, key);
        item->order = item->order ? 0 : key * STEPS + (int64_t)step;
        assert_ptr_equal(heap.first, least());
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_first_is_the_least_and_then_the_oldest)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
