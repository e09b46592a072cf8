#include "campaign.h"

static void any_system_call_may_fail(void **state)
{
    (void)state;
    campaign_run((struct fault_plan){.kind = FAULT_SYSTEM});
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_system_call_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
