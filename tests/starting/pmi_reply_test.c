#include "base/hex.h"
#include "oob/bootstrap/launchers/pmi_reply.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static struct pmi_reply reply;

static bool parses(const char *line)
{
    return pmi_reply_parse(line, strlen(line), &reply);
}

static void words_are_found_by_their_whole_key_in_any_order(void **state)
{
    (void)state;
    assert_true(parses("values=no rc=0  cmd=get_result stray value=a=b msg=\n"));
    assert_string_equal(pmi_reply_get(&reply, "cmd"), "get_result");
    assert_string_equal(pmi_reply_get(&reply, "value"), "a=b");
    assert_string_equal(pmi_reply_get(&reply, "msg"), "");
    assert_null(pmi_reply_get(&reply, "stray"));
    assert_null(pmi_reply_get(&reply, "r"));
}

static void anything_but_one_line_with_a_command_is_refused(void **state)
{
    (void)state;
    assert_false(parses(""));
    assert_false(parses("\n"));
    assert_false(parses("rc=0\n"));
    assert_false(parses("cmd=barrier_out"));
    assert_false(parses("cmd=barrier_out\ncmd=barrier_out\n"));
    assert_false(pmi_reply_parse("cmd=a\0b\n", 8, &reply));

    char line[PMI_LINE_MAX + 2] = "cmd=";
    memset(line + 4, 'a', PMI_LINE_MAX - 4);
    line[PMI_LINE_MAX] = '\n';
    assert_false(parses(line));
    memcpy(line + PMI_LINE_MAX - 1, "\n", 2);
    assert_true(parses(line));
}

static void a_value_is_decoded_as_far_as_it_is_hexadecimal(void **state)
{
    (void)state;
    char text[7];
    unsigned char bytes[3];
    hex_encode("\x00\xff=", 3, text);
    assert_string_equal(text, "00ff3d");
    assert_int_equal(hex_decode("00ff3d00", bytes, sizeof bytes), 3);
    assert_memory_equal(bytes, "\x00\xff=", 3);
    assert_int_equal(hex_decode("00f", bytes, sizeof bytes), 1);
    assert_int_equal(hex_decode("g0", bytes, sizeof bytes), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_are_found_by_their_whole_key_in_any_order),
        cmocka_unit_test(anything_but_one_line_with_a_command_is_refused),
        cmocka_unit_test(a_value_is_decoded_as_far_as_it_is_hexadecimal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
