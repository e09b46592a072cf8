/* Unpacking frees whatever a oneof seems to hold, so the generated code must clear all of it first. */
#include "proto/control.pb-c.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void a_new_messages_oneof_is_clear_beyond_its_first_member(void **state)
{
    (void)state;
    Wire__Message message;
    memset(&message, 0xff, sizeof message);
    wire__message__init(&message);
    assert_null(message.table.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_messages_oneof_is_clear_beyond_its_first_member),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
