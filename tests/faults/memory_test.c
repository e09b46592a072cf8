#include "campaign.h"

static void any_allocation_may_fail(void **yaml)
{
    assert_true(campaign_run((struct fault_plan){.kind = FAULT_MEMORY}, *yaml) > 50);
}

/* What cleans up after the first failure then finds no memory either. */
static void memory_may_stay_short_for_a_while(void **yaml)
{
    assert_true(campaign_run((struct fault_plan){.kind = FAULT_MEMORY, .spell = 3}, *yaml) > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(any_allocation_may_fail, "links: [shm]"),
        cmocka_unit_test_prestate(memory_may_stay_short_for_a_while, "links: [tcp]"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
