#include "base/error.h"

#include <errno.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void setting_replaces_and_appending_adds(void **state)
{
    (void)state;
    rh_error why;
    error_set(&why, RH_BUSY, "old");
    assert_int_equal(error_set(&why, RH_INVALID, "rank %d", 3), RH_INVALID);
    error_append(&why, " of %d", 2);
    assert_int_equal(why.status, RH_INVALID);
    assert_string_equal(why.message, "rank 3 of 2");
    assert_int_equal(error_clear(&why), RH_OK);
    assert_string_equal(why.message, "");
}

static void long_message_is_cut(void **state)
{
    (void)state;
    rh_error why;
    error_set(&why, RH_INVALID, "%2000d", 1);
    error_append(&why, "more");
    assert_int_equal(strlen(why.message), RH_DIAGNOSIS_MAX - 1);
}

static void errno_becomes_a_status_and_words(void **state)
{
    (void)state;
    rh_error why;
    assert_int_equal(error_set_errno(&why, EACCES, "cannot bind"), RH_SYSTEM);
    assert_string_equal(why.message, "cannot bind: Permission denied");
    assert_int_equal(error_set_errno(&why, ENOMEM, "cannot map"), RH_NO_MEMORY);
    assert_string_equal(errno_text(-1), "Unknown error");
}

static void error_may_be_null(void **state)
{
    (void)state;
    error_append(NULL, "more");
    assert_int_equal(error_set(NULL, RH_LIMIT, "full"), RH_LIMIT);
    assert_int_equal(error_set_errno(NULL, EIO, "cannot read"), RH_SYSTEM);
    assert_int_equal(error_no_memory(NULL), RH_NO_MEMORY);
}

static void any_status_has_a_text(void **state)
{
    (void)state;
    assert_string_equal(rh_status_text(RH_PEER_LOST), "peer lost");
    assert_string_equal(rh_status_text((rh_status)5), "unknown status");
    assert_string_equal(rh_status_text((rh_status)-1), "unknown status");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(setting_replaces_and_appending_adds),
        cmocka_unit_test(long_message_is_cut),
        cmocka_unit_test(errno_becomes_a_status_and_words),
        cmocka_unit_test(error_may_be_null),
        cmocka_unit_test(any_status_has_a_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
