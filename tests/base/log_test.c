#include "base/log.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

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

#define TIME "2[0-9][0-9][0-9]-[01][0-9]-[0-3][0-9]T??:??:??.[0-9][0-9][0-9][0-9][0-9][0-9]Z"

static void assert_logged_like(struct text *lines, const char *glob)
{
    char *logged = text_finish(lines);
    if (fnmatch(glob, logged, FNM_NOESCAPE) != 0)
        fail_msg("%s is not like %s", logged, glob);
    free(logged);
}

static void each_line_of_text_begins_with_the_time_in_utc(void **state)
{
    (void)state;
    struct text lines = {0};
    struct logger log = {
        .level = RH_LOG_INFO, .sink = collect, .user = &lines, .name = "train.3", .timestamps = true};
    setenv("TZ", "EAST-9", 1);
    tzset();
    time_t before = time(NULL);
    log_info(&log, "one\ntwo");
    struct tm parts = {0};
    assert_non_null(strptime(lines.data, "3 %Y-%m-%dT%T", &parts));
    assert_in_range(timegm(&parts), before, time(NULL) + 1);
    assert_logged_like(&lines, "3 " TIME " train.3: info: one|3 " TIME " train.3: info: two|");
}

static void json_keeps_a_message_on_one_line_of_valid_text(void **state)
{
    (void)state;
    struct text lines = {0};
    struct logger log = {
        .level = RH_LOG_WARN, .sink = collect, .user = &lines, .name = "train.3", .format = LOG_JSON};
    log_info(&log, "dropped");
    log_warn(&log, "\"a\"\n\\%s", "\t\033\xff\xc3\xa9");
    assert_logged_like(&lines, "2 {\"time\": \"" TIME "\", \"level\": \"warning\", \"process\": \"train.3\", "
                               "\"message\": \"\\\"a\\\"\\n\\\\[?][?][?]\xc3\xa9\"}|");
}

static void json_that_is_cut_within_a_character_stays_whole(void **state)
{
    (void)state;
    struct text lines = {0};
    struct logger log = {
        .level = RH_LOG_WARN, .sink = collect, .user = &lines, .name = "train.3", .format = LOG_JSON};
    char quotes[2 * RH_DIAGNOSIS_MAX - 1] = "";
    memset(quotes, '"', sizeof quotes - 1);
    log_warn(&log, "%s\xc3\xa9", quotes);
    assert_true(lines.length > 2 * strlen(quotes));
    assert_logged_like(&lines, "2 {*\\\"[?]\"}|");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_below_the_level_are_dropped),
        cmocka_unit_test(every_line_has_the_name_and_no_control_character),
        cmocka_unit_test(each_line_of_text_begins_with_the_time_in_utc),
        cmocka_unit_test(json_keeps_a_message_on_one_line_of_valid_text),
        cmocka_unit_test(json_that_is_cut_within_a_character_stays_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
