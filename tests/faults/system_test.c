#include "campaign.h"

static void any_system_call_may_fail(void **yaml)
{
    assert_true(campaign_run((struct fault_plan){.kind = FAULT_SYSTEM}, *yaml) > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(any_system_call_may_fail, "links: [shm]"),
        cmocka_unit_test_prestate(any_system_call_may_fail, "links: [tcp]"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
