#include "base/cursor.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void numbers_are_little_endian_at_any_width(void **state)
{
    (void)state;
    uint8_t bytes[12];
    struct cursor writer = cursor_over(bytes, sizeof bytes);
    cursor_put(&writer, 0x01, 1);
    cursor_put(&writer, 0xff040302, 3);
    cursor_put(&writer, 0x0c0b0a0908070605, 8);
    assert_false(writer.failed);
    assert_memory_equal(bytes, "\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c", sizeof bytes);

    struct cursor reader = cursor_over(bytes, sizeof bytes);
    assert_int_equal(cursor_get(&reader, 8), 0x0807060504030201);
    assert_int_equal(cursor_get(&reader, 3), 0x0b0a09);
    assert_int_equal(reader.left, 1);
}

static void reading_past_the_end_gives_zeros_for_good(void **state)
{
    (void)state;
    struct cursor reader = cursor_over("abc", 3);
    assert_int_equal(cursor_get(&reader, 4), 0);
    assert_int_equal(cursor_get(&reader, 1), 0);
    assert_true(reader.failed);

    reader = cursor_over("abc", 3);
    assert_null(cursor_skip(&reader, SIZE_MAX));
}

static void writing_past_the_end_touches_nothing(void **state)
{
    (void)state;
    char bytes[] = "abcd";
    struct cursor writer = cursor_over(bytes, 3);
    cursor_put_bytes(&writer, "wxyz", 4);
    cursor_put(&writer, 'w', 1);
    assert_true(writer.failed);
    assert_string_equal(bytes, "abcd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_little_endian_at_any_width),
        cmocka_unit_test(reading_past_the_end_gives_zeros_for_good),
        cmocka_unit_test(writing_past_the_end_touches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
