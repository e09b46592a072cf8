#include "base/rankset.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { SIZE_MOST = 200 };

static void check_against(const struct rankset *set, const bool *model)
{
    uint32_t count = 0;
    for (uint32_t rank = 0; rank < set->size; rank++) {
        assert_int_equal(rankset_has(set, rank), model[rank]);
        assert_int_equal(rankset_count_below(set, rank), count);
        if (model[rank])
            assert_int_equal(rankset_at(set, count++), rank);
    }
    assert_int_equal(rankset_count(set), count);
    assert_int_equal(rankset_at(set, count), set->size);
    assert_false(rankset_has(set, -1) || rankset_has(set, set->size));
}

static void sets_of_every_size_survive_packing_and_inverting(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (uint32_t size = 1; size <= SIZE_MOST; size++) {
        struct rankset set;
        struct rankset copy;
        assert_true(rankset_init(&set, size) && rankset_init(&copy, size));
        bool model[SIZE_MOST];
        bool member = size % 2;
        for (uint32_t rank = 0; rank < size; rank++) {
            member ^= rand_r(&seed) % (size % 3 ? 3 : 100) == 0;
            model[rank] = member;
            if (!member)
                rankset_add(&set, rank);
        }
        rankset_complement(&set, &set);
        check_against(&set, model);

        size_t length = 0;
        uint8_t *packed = rankset_pack(&set, &length);
        assert_true(rankset_unpack(&copy, packed, length));
        assert_true(rankset_equal(&set, &copy));
        free(packed);
        rankset_free(&set);
        rankset_free(&copy);
    }
}

static void runs_that_are_cut_short_overlap_or_pass_the_end_are_refused(void **state)
{
    (void)state;
    struct rankset set;
    assert_true(rankset_init(&set, 10));
    assert_false(rankset_unpack(&set, (const uint8_t[]){1, 0, 0, 0, 1, 0, 0}, 7));
    assert_false(rankset_unpack(&set, (const uint8_t[]){9, 0, 0, 0, 2, 0, 0, 0}, 8));
    assert_false(rankset_unpack(&set, (const uint8_t[]){255, 255, 255, 255, 2, 0, 0, 0}, 8));
    assert_false(rankset_unpack(&set, (const uint8_t[]){1, 0, 0, 0, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0}, 16));
    assert_true(rankset_empty(&set));
    rankset_free(&set);
}

static void a_description_reads_well_and_stays_short(void **state)
{
    (void)state;
    struct rankset set;
    assert_true(rankset_init(&set, 1000));
    assert_true(rankset_unpack(&set, (const uint8_t[]){8, 0, 0, 0, 4, 0, 0, 0}, 8));
    rankset_add(&set, 2);
    rankset_add(&set, 5);
    rh_error why = {RH_OK, ""};
    rankset_describe(&set, &why);
    assert_string_equal(why.message, "ranks 2, 5 and 8-11");
    for (uint32_t rank = 100; rank < 1000; rank += 2)
        rankset_add(&set, rank);
    rankset_describe(&set, &why);
    assert_non_null(strstr(why.message, ", 140 and 429 more"));
    rankset_free(&set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sets_of_every_size_survive_packing_and_inverting),
        cmocka_unit_test(runs_that_are_cut_short_overlap_or_pass_the_end_are_refused),
        cmocka_unit_test(a_description_reads_well_and_stays_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
