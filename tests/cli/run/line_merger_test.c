#include "cli/run/launcher/line_merger.h"

#include "base/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

struct scene {
    struct line_merger merger;
    struct line_source one;
    struct line_source other;
    struct text shown;
};

static void record(void *user, const char *bytes, size_t length)
{
    text_add(user, "%.*s", (int)length, bytes);
}

static int set_up(void **state)
{
    struct scene *scene = calloc(1, sizeof *scene);
    assert_non_null(scene);
    line_merger_init(&scene->merger, record, &scene->shown);
    *state = scene;
    return 0;
}

static int tear_down(void **state)
{
    struct scene *scene = *state;
    line_merger_advance(&scene->merger, NEVER);
    free(text_finish(&scene->shown));
    free(scene);
    return 0;
}

static void say(struct scene *scene, struct line_source *source, const char *words, nanos now)
{
    line_merger_add(&scene->merger, source, words, strlen(words), now);
}

static const char *shown_at(struct scene *scene, nanos now)
{
    line_merger_advance(&scene->merger, now);
    return scene->shown.length ? scene->shown.data : "";
}

static void lines_written_in_pieces_come_out_whole(void **state)
{
    struct scene *scene = *state;
    say(scene, &scene->one, "a\nb", 0);
    say(scene, &scene->other, "x", 0);
    say(scene, &scene->other, "y\n", 1);
    say(scene, &scene->one, "c\n", 2);
    assert_string_equal(shown_at(scene, 2), "a\nxy\nbc\n");
    assert_int_equal(line_merger_advance(&scene->merger, 2), NEVER);
}

static void prompt_appears_after_a_pause(void **state)
{
    struct scene *scene = *state;
    say(scene, &scene->one, "name? ", SECOND);
    assert_int_equal(line_merger_advance(&scene->merger, SECOND), SECOND + PARTIAL_LINE_DELAY);
    assert_string_equal(shown_at(scene, SECOND), "");
    assert_string_equal(shown_at(scene, SECOND + PARTIAL_LINE_DELAY), "name? ");
}

static void others_wait_for_a_line_that_is_showing(void **state)
{
    struct scene *scene = *state;
    say(scene, &scene->one, "a", 0);
    say(scene, &scene->other, "x", 0);
    assert_string_equal(shown_at(scene, SECOND), "a");
    say(scene, &scene->other, "y\n", 2 * SECOND);
    say(scene, &scene->one, "b\n", 2 * SECOND);
    assert_string_equal(shown_at(scene, 2 * SECOND), "ab\nxy\n");
}

static void line_that_never_ends_does_not_silence_the_others(void **state)
{
    struct scene *scene = *state;
    say(scene, &scene->one, "working", 0);
    assert_string_equal(shown_at(scene, SECOND), "working");
    say(scene, &scene->other, "x\n", 2 * SECOND);
    say(scene, &scene->one, ".", 2 * SECOND);
    assert_string_equal(shown_at(scene, SECOND + PARTIAL_LINE_TIMEOUT), "working.\nx\n");
}

static void last_lines_without_a_newline_are_kept_apart(void **state)
{
    struct scene *scene = *state;
    say(scene, &scene->one, "a", 0);
    say(scene, &scene->other, "x", 0);
    line_merger_end(&scene->merger, &scene->one, 1);
    line_merger_end(&scene->merger, &scene->other, 1);
    assert_string_equal(shown_at(scene, 1), "a\nx");
}

static void what_a_source_buffers_is_bounded(void **state)
{
    struct scene *scene = *state;
    say(scene, &scene->one, "name? ", 0);
    assert_string_equal(shown_at(scene, SECOND), "name? ");
    static char line[4096];
    memset(line, 'x', sizeof line - 1);
    for (int i = 0; i < 1000; i++) {
        say(scene, &scene->other, line, SECOND);
        assert_true(scene->other.length < LINE_SOURCE_BUFFER_MAX);
    }
    assert_int_equal(strlen(shown_at(scene, NEVER)), strlen("name? \n") + 1000 * strlen(line));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(lines_written_in_pieces_come_out_whole, set_up, tear_down),
        cmocka_unit_test_setup_teardown(prompt_appears_after_a_pause, set_up, tear_down),
        cmocka_unit_test_setup_teardown(others_wait_for_a_line_that_is_showing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(line_that_never_ends_does_not_silence_the_others, set_up, tear_down),
        cmocka_unit_test_setup_teardown(last_lines_without_a_newline_are_kept_apart, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_a_source_buffers_is_bounded, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
