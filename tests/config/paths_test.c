#include "config/print.h"
#include "config/table.h"
#include "fixture.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static int enter(void **state)
{
    int status = fixture_enter(state);
    setenv("HOME", "/home/me", 1);
    setenv("RUN", "7", 1);
    setenv("EMPTY", "", 1);
    return status;
}

#define path_test(name) cmocka_unit_test_setup_teardown(name, enter, fixture_leave)

static void every_path_is_expanded(void **state)
{
    (void)state;
    setting_for_each (row) {
        if (row->type != &type_path || strcmp(row->name, "key_file") == 0)
            continue;
        char yaml[128];
        snprintf(yaml, sizeof yaml, "%s: $HOME/run${RUN}x/$RUN.a", row->name);
        assert_string_equal(*(char **)setting_field(row, load_yaml(yaml)), "/home/me/run7x/7.a");
    }
    write_file("7.key", "correct horse battery staple");
    assert_string_equal(load_yaml("key_file: $RUN.key")->key, "correct horse battery staple");
}

static void tilde_is_a_home_directory(void **state)
{
    (void)state;
    assert_string_equal(load_yaml("uri_file: '~'")->uri_file, "/home/me");
    assert_string_equal(load_yaml("uri_file: ~/$RUN/~")->uri_file, "/home/me/7/~");
    assert_string_equal(load_yaml("uri_file: ~root")->uri_file, getpwnam("root")->pw_dir);
    assert_non_null(strstr(load_yaml("uri_file: ~no.such.user")->uri_file, "/~no.such.user"));
}

static void missing_variable_is_named(void **state)
{
    (void)state;
    assert_yaml_refused("uri_file: $ABSENT/a", "job.yaml:1:11: uri_file: the variable ABSENT is not set;*");
    assert_yaml_refused("uri_file: ${EMPTY}/a", "*the variable EMPTY is empty;*");
    assert_yaml_refused("uri_file: ${RUN:-1}", "*; write ${NAME}");
    assert_yaml_refused("uri_file: /${RUN", "*; write ${NAME}");
}

static void path_that_is_not_used_needs_no_variable(void **state)
{
    (void)state;
    setenv("RAILHEAD_URI_FILE", "/a", 1);
    setenv("RAILHEAD_KEY", "correct horse battery staple", 1);
    assert_null(
        load_yaml("{uri_file: $ABSENT, key_file: $ABSENT, launch.host_file: $ABSENT}")->launch.host_file);
}

static void dollar_may_be_part_of_a_name(void **state)
{
    (void)state;
    assert_string_equal(load_yaml("uri_file: /c$/$1/$$RUN/$")->uri_file, "/c$/$1/$RUN/$");
    assert_int_equal(mkdir("a$ABSENT", 0700), 0);
    assert_non_null(strstr(load_yaml("uri_file: a$ABSENT/$RUN")->uri_file, "/a$ABSENT/7"));
}

static void path_from_a_shell_or_a_program_is_not_expanded_again(void **state)
{
    (void)state;
    assert_string_equal(load(SETTINGS("uri_file=/a/$RUN$$"))->uri_file, "/a/$RUN$$");
    setenv("RAILHEAD_URI_FILE", "/a/$RUN", 1);
    assert_string_equal(load(NULL)->uri_file, "/a/$RUN");
    setenv("RAILHEAD_URI_FILE", "$HOME/$RUN", 1);
    setenv("RUN", "$HOME", 1);
    assert_string_equal(load(NULL)->uri_file, "/home/me/$HOME");
}

static void without_the_environment_only_tilde_is_expanded(void **state)
{
    (void)state;
    assert_string_equal(load(&(rh_options){RH_NO_ENVIRONMENT, .yaml = "uri_file: ~/a"})->uri_file,
                        "/home/me/a");
    assert_refused(&(rh_options){RH_NO_ENVIRONMENT, .yaml = "uri_file: $HOME/a"},
                   "*RH_NO_ENVIRONMENT forbids reading the variable HOME;*");
}

static void printed_path_loads_unchanged(void **state)
{
    (void)state;
    char *printed = print_settings(load(SETTINGS("uri_file=/$RUN/$$")), false);
    assert_string_equal(load_yaml(printed)->uri_file, "/$RUN/$$");
    free(printed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        path_test(every_path_is_expanded),
        path_test(tilde_is_a_home_directory),
        path_test(missing_variable_is_named),
        path_test(path_that_is_not_used_needs_no_variable),
        path_test(dollar_may_be_part_of_a_name),
        path_test(path_from_a_shell_or_a_program_is_not_expanded_again),
        path_test(without_the_environment_only_tilde_is_expanded),
        path_test(printed_path_loads_unchanged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
