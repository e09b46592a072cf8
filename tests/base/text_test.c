#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void text_grows_and_starts_afresh(void **state)
{
    (void)state;
    struct text text = {0};
    for (int number = 0; number < 1000; number++)
        text_add(&text, "%03d", number);
    char *string = text_finish(&text);
    assert_int_equal(strlen(string), 3000);
    assert_string_equal(string + 2994, "998999");
    free(string);

    string = text_finish(&text);
    assert_string_equal(string, "");
    free(string);
}

static void failure_is_remembered_until_the_end(void **state)
{
    (void)state;
    struct text text = {0};
    text_add(&text, "%ls", L"\u00e9"); /* which the C locale cannot write */
    text_add(&text, "more");
    assert_null(text_finish(&text));
}

static void copy_cuts_and_always_ends(void **state)
{
    (void)state;
    char small[4];
    text_copy(small, sizeof small, "abcdef");
    assert_string_equal(small, "abc");
    text_copy(small, 1, "abcdef");
    assert_string_equal(small, "");
}

static void defusing_spares_utf8(void **state)
{
    (void)state;
    char string[] = "a\033[2J\n\x7f\u00e9";
    text_sanitize(string);
    assert_string_equal(string, "a?[2J??\u00e9");

    char beyond_ascii[] = "\xc2\x9b[2J \x9b \xc0\x8a \xe2\x82\n\u20ac";
    text_sanitize_lines(beyond_ascii);
    assert_string_equal(beyond_ascii, "??[2J ? ?? ??\n\u20ac");
}

static void words_are_the_same_in_any_case(void **state)
{
    (void)state;
    assert_true(text_same_word("KiB", "kib"));
    assert_false(text_same_word("KiB", "Ki"));
    assert_false(text_same_word("", "K"));
}

static void escaping_covers_quotes_backslashes_and_newlines(void **state)
{
    (void)state;
    struct text text = {0};
    text_add_escaped(&text, "");
    text_add_escaped(&text, "\"a\\\\b\n\nc\xc3\xa9\"");
    text_add_escaped(&text, "plain");
    char *string = text_finish(&text);
    assert_string_equal(string, "\\\"a\\\\\\\\b\\n\\nc\xc3\xa9\\\"plain");
    free(string);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_grows_and_starts_afresh),
        cmocka_unit_test(failure_is_remembered_until_the_end),
        cmocka_unit_test(copy_cuts_and_always_ends),
        cmocka_unit_test(escaping_covers_quotes_backslashes_and_newlines),
        cmocka_unit_test(defusing_spares_utf8),
        cmocka_unit_test(words_are_the_same_in_any_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
