#include "campaign.h"

static void any_allocation_may_fail(void **state)
{
    (void)state;
    campaign_run((struct fault_plan){.kind = FAULT_MEMORY});
}

/* What cleans up after the first failure then finds no memory either. */
static void memory_may_stay_short_for_a_while(void **state)
{
    (void)state;
    campaign_run((struct fault_plan){.kind = FAULT_MEMORY, .spell = 3});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(memory_may_stay_short_for_a_while),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
