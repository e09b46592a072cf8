#include "base/log.h"
#include "base/text.h"

#include <stdlib.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void collect(void *user, rh_log_level level, const char *line)
{
    text_add(user, "%d %s|", (int)level, line);
}

static void assert_logged(struct text *lines, const char *expected)
{
    char *logged = text_finish(lines);
    assert_string_equal(logged, expected);
    free(logged);
}

static void lines_below_the_level_are_dropped(void **state)
{
    (void)state;
    struct text lines = {0};
    struct logger log = {.level = RH_LOG_WARN, .sink = collect, .user = &lines, .name = "train.3"};
    log_error(&log, "a");
    log_warn(&log, "b");
    log_info(&log, "c");
    log.level = RH_LOG_OFF;
    log_error(&log, "d");
    assert_logged(&lines, "1 train.3: error: a|2 train.3: warning: b|");
}

static void every_line_has_the_name_and_no_control_character(void **state)
{
    (void)state;
    struct text lines = {0};
    struct logger log = {.level = RH_LOG_DEBUG, .sink = collect, .user = &lines, .name = "train.3"};
    log_debug(&log, "one\n%s\n", "\033[2Jtwo");
    assert_logged(&lines, "4 train.3: debug: one|4 train.3: debug: ?[2Jtwo|");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_below_the_level_are_dropped),
        cmocka_unit_test(every_line_has_the_name_and_no_control_character),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
