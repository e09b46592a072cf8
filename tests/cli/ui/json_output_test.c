#include "cli/ui/json_output.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static void prints_as(json_t *value, const char *expected)
{
    char *text;
    size_t length;
    FILE *usual = stdout;
    stdout = open_memstream(&text, &length);
    json_print_line(value);
    fclose(stdout);
    stdout = usual;
    assert_string_equal(text, expected);
    free(text);
}

static void members_keep_their_order_and_spacing(void **state)
{
    (void)state;
    json_t *object = json_pack("{sb so}", "ok", 1, "seconds", json_from_double(2.0034, 3));
    json_extend(object, json_pack("{s[ii]}", "a", 1, 2));
    prints_as(object, "{\"ok\": true, \"seconds\": 2.003, \"a\": [1, 2]}\n");
}

static void any_bytes_give_one_line_of_printable_ascii(void **state)
{
    (void)state;
    prints_as(json_pack("[o]", json_from_text("\xff\"\n\x1b\x7f\xc3\xa9\xed\xa0\x80\xc3")),
              "[\"\\uFFFD\\\"\\n\\u001B\\u007F\\u00E9\\uFFFD\\uFFFD\\uFFFD\\uFFFD\"]\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(members_keep_their_order_and_spacing),
        cmocka_unit_test(any_bytes_give_one_line_of_printable_ascii),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
