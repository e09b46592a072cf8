#include "base/containers/list.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct item {
    char letter;
    struct list link;
};

static void fill(struct list *list, struct item *items, const char *letters)
{
    list_init(list);
    for (size_t at = 0; letters[at]; at++) {
        items[at].letter = letters[at];
        list_append(list, &items[at].link);
    }
}

static void assert_holds(const struct list *list, const char *letters)
{
    list_for_each (item, list, struct item, link) {
        assert_int_equal(item->letter, *letters++);
        assert_ptr_equal(item->link.next->previous, &item->link);
        assert_ptr_equal(item->link.previous->next, &item->link);
    }
    assert_int_equal(*letters, '\0');
}

static void items_leave_in_the_order_they_came(void **state)
{
    (void)state;
    struct list list;
    struct item items[2];
    fill(&list, items, "ab");
    assert_int_equal(list_length(&list), 2);
    assert_ptr_equal(list_last(&list, struct item, link), &items[1]);
    assert_ptr_equal(list_pop(&list, struct item, link), &items[0]);
    assert_true(list_empty(&items[0].link));
    assert_ptr_equal(list_pop(&list, struct item, link), &items[1]);
    assert_null(list_pop(&list, struct item, link));
    assert_null(list_first(&list, struct item, link));
}

static void removing_or_appending_twice_is_harmless(void **state)
{
    (void)state;
    struct list list;
    struct item items[3];
    fill(&list, items, "abc");
    list_remove(&items[1].link);
    list_remove(&items[1].link);
    list_append_once(&list, &items[1].link);
    list_append_once(&list, &items[1].link);
    list_append_once(&list, &items[0].link);
    assert_holds(&list, "acb");
}

static void loop_may_remove_its_item(void **state)
{
    (void)state;
    struct list list;
    struct item items[4];
    fill(&list, items, "xaxx");
    list_for_each (item, &list, struct item, link)
        if (item->letter == 'x')
            list_remove(&item->link);
    assert_holds(&list, "a");
}

static void splice_keeps_order_and_empties_its_source(void **state)
{
    (void)state;
    struct list list;
    struct list other;
    struct item items[4];
    fill(&list, items, "ad");
    fill(&other, items + 2, "bc");
    list_splice_after(&items[0].link, &other);
    list_splice_after(&list, &other);
    assert_holds(&list, "abcd");
    assert_holds(&other, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_leave_in_the_order_they_came),
        cmocka_unit_test(removing_or_appending_twice_is_harmless),
        cmocka_unit_test(loop_may_remove_its_item),
        cmocka_unit_test(splice_keeps_order_and_empties_its_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
