#include "config/settings.h"
#include "config/table.h"
#include "fixture.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define KEY "correct horse battery staple"

static void code_wins_over_environment_over_file(void **state)
{
    (void)state;
    write_file("job.yaml", "{job: file, rank: 1, size: 10, root: file}");
    setenv("RAILHEAD_CONFIG", "job.yaml", 1);
    setenv("RAILHEAD_RANK", "2", 1);
    setenv("RAILHEAD_SIZE", "20", 1);
    setenv("RAILHEAD_ROOT", "environment", 1);
    const struct settings *settings = load(
        &(rh_options){.yaml = "{size: 30, root: yaml}", .settings = (const char *[]){"root = code", NULL}});
    assert_string_equal(settings->job, "file");
    assert_int_equal(settings->rank, 2);
    assert_int_equal(settings->size, 30);
    assert_string_equal(settings->root, "code");
}

static void later_list_replaces_earlier(void **state)
{
    (void)state;
    setenv("RAILHEAD_NETWORK_INCLUDE", "ib0", 1);
    setenv("RAILHEAD_PEERS", "[]", 1);
    const struct settings *settings = load_yaml("{peers: [a:1], network: {include: [eth0, eth1]}}");
    assert_list(&settings->network.include, "ib0");
    assert_list(&settings->peers, "");
}

static void empty_variable_is_not_given(void **state)
{
    (void)state;
    setenv("RAILHEAD_CONFIG", "", 1);
    setenv("RAILHEAD_RANK", "", 1);
    assert_int_equal(load(NULL)->rank, -1);
    assert_int_equal(load_yaml("rank: 3")->rank, 3);
}

static void environment_can_be_turned_off(void **state)
{
    (void)state;
    setenv("RAILHEAD_CONFIG", "absent.yaml", 1);
    setenv("RAILHEAD_RANK", "2", 1);
    assert_int_equal(load(&(rh_options){.flags = RH_NO_ENVIRONMENT})->rank, -1);
    assert_refused(NULL, "RAILHEAD_CONFIG: cannot read absent.yaml: No such file or directory");
}

static void wrong_value_names_its_variable(void **state)
{
    (void)state;
    setenv("RAILHEAD_NETWORK_PORTS", "7000:7010", 1);
    assert_refused(NULL, "RAILHEAD_NETWORK_PORTS: \"7000:7010\" is not a port range; write 7000-7010");
}

static void each_variable_is_found_by_its_exact_name(void **state)
{
    (void)state;
    setting_for_each (row) {
        char variable[SETTING_NAME_MAX];
        setting_variable(row, variable);
        assert_ptr_equal(setting_find_variable(variable + strlen(VARIABLE_PREFIX)), row);
    }
    assert_null(setting_find_variable("RAN"));
    assert_null(setting_find_variable("RANKS"));
    assert_null(setting_find_variable("rank"));
}

static void misspelt_variable_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"RAILHEAD_TIMEOUT_PEER", "* did you mean RAILHEAD_TIMEOUTS_PEER?"},
        {"RAILHEAD_PEER_TIMEOUT", "* did you mean RAILHEAD_TIMEOUTS_PEER?"},
        {"RAILHEAD_EAGER_LIMIT", "* did you mean RAILHEAD_DATA_EAGER_LIMIT?"},
        {"RAILHEAD_KEYFILE", "* did you mean RAILHEAD_KEY_FILE?"},
        {"RAILHEAD_rank", "* did you mean RAILHEAD_RANK?"},
        {"RAILHEAD_CONFG", "RAILHEAD_CONFG is not a setting; did you mean RAILHEAD_CONFIG?"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        setenv(cases[at][0], "1", 1);
        assert_refused(NULL, cases[at][1]);
        unsetenv(cases[at][0]);
    }
}

static void variables_of_other_programs_are_passed_over(void **state)
{
    (void)state;
    static char *const entries[] = {"RAILHEAD_PORT=tcp://10.0.0.1:80",
                                    "RAILHEAD_UI_PORT=tcp://10.0.0.1:80",
                                    "RAILHEAD_UD_PORT=udp://10.0.0.1:80",
                                    "RAILHEAD_NETWORK_PORT=tcp://10.0.0.1:80",
                                    "RAILHEAD_UD_SERVICE_PORT=80",
                                    "RAILHEAD_UD_PORT_80_TCP_PORT=80",
                                    "RAILHEAD_SERVICE_PORT=80",
                                    "RAILHEAD_SERVICE_HOST=10.0.0.1",
                                    "RAILHEAD_DIR=/opt",
                                    "RAILHEAD_HOME=/opt",
                                    "RAILHEAD_VERSION=1",
                                    "RAILHEAD_=1"};
    for (size_t at = 0; at < COUNT_OF(entries); at++)
        putenv(entries[at]);
    assert_null(load(NULL)->root);
}

static void variable_that_asks_for_security_is_refused(void **state)
{
    (void)state;
    static const char *const names[] = {"RAILHEAD_ENCRYPT", "RAILHEAD_ENCYRPT", "RAILHEAD_USE_TLS",
                                        "RAILHEAD_ssl",     "RAILHEAD_SECURE",  "RAILHEAD_ENABLE_ENCRYPTION"};
    for (size_t at = 0; at < COUNT_OF(names); at++) {
        setenv(names[at], "1", 1);
        assert_refused(NULL, "* is not a setting; did you mean RAILHEAD_SECURITY*?");
        load(&(rh_options){.flags = RH_NO_ENVIRONMENT});
        unsetenv(names[at]);
    }
    setenv("RAILHEAD_ENCRYPT", "0", 1);
    assert_int_equal(load(NULL)->security, SECURITY_AUTO);
}

static void wrong_option_in_code_is_explained(void **state)
{
    (void)state;
    assert_refused(SETTINGS("timeout.peer=3s"),
                   "rh_options.settings: \"timeout.peer\" is not a setting; did you mean timeouts.peer?");
    assert_refused(SETTINGS("key: " KEY), "rh_options.settings: write key=VALUE");
    assert_refused(SETTINGS(""), "*is not a setting*");
    assert_refused(&(rh_options){.yaml = "\nsize: many"}, "rh_options.yaml:2:7: size: *");
}

static void key_file_is_beside_its_yaml_file(void **state)
{
    (void)state;
    assert_int_equal(mkdir("etc", 0700), 0);
    write_file("etc/job.yaml", "key_file: train.key");
    write_file("etc/train.key", "\xef\xbb\xbf" KEY "\r\n\r\n");
    const struct settings *settings = load(&(rh_options){.file = "etc/job.yaml"});
    assert_string_equal(settings->key, KEY);
    assert_int_equal(settings->key_file[0], '/');

    assert_string_equal(load(SETTINGS("key_file=etc/train.key"))->key, KEY);
    setenv("HOME", "etc", 1);
    assert_string_equal(load_yaml("key_file: ~/train.key")->key, KEY);
}

static void a_key_file_may_hold_several(void **state)
{
    (void)state;
    write_file("train.key", "\n  " KEY " \r\n\nand then another key");
    assert_string_equal(load_yaml("key_file: train.key")->key, KEY "\nand then another key");
}

static void later_of_key_and_key_file_counts(void **state)
{
    (void)state;
    setenv("RAILHEAD_KEY", "from the environment", 1);
    assert_string_equal(load_yaml("key_file: absent.key")->key, "from the environment");
    write_file("train.key", KEY);
    assert_string_equal(load(SETTINGS("key_file=train.key"))->key, KEY);
}

static void bad_key_is_refused_without_being_shown(void **state)
{
    (void)state;
    assert_yaml_refused(
        "key: hunter2",
        "job.yaml:1:6: key: this is too short, at 7 characters; write text of 16 to 4096 characters");
    assert_yaml_refused("{key:hunter2}", "job.yaml:1:2: write a colon and a space after \"key\"");
    assert_yaml_refused("key_file: train.key",
                        "job.yaml:1:11: key_file: cannot read /*/train.key: No such file*");
    write_file("train.key", "\n");
    assert_yaml_refused("key_file: train.key", "*train.key is empty*");
    write_file("train.key", KEY "\n\nshort\n");
    assert_yaml_refused("key_file: train.key",
                        "*train.key:3: a key has 16 to 4096 characters, and this has 5;*");
    write_file("train.key", KEY "\x1b");
    assert_yaml_refused("key_file: train.key", "*train.key:1: the key has a control character*");
    write_file("train.key", KEY "\n" KEY "\n" KEY "\n" KEY "\n" KEY "\n" KEY "\n" KEY "\n" KEY "\n" KEY);
    assert_yaml_refused("key_file: train.key", "*train.key:9: there may be at most 8 keys");
    write_bytes("train.key", KEY "\0more", sizeof KEY + 4);
    assert_yaml_refused("key_file: train.key", "*train.key is not text*");
    assert_yaml_refused("key_file: /dev/zero", "*/dev/zero is larger than the limit of 64 KiB");
}

static void later_mistake_still_names_its_place(void **state)
{
    (void)state;
    rh_error why;
    setenv("RAILHEAD_ROOT", "node0", 1);
    const struct settings *settings = load_yaml("peers:\n  - a:1\n  - b\n");
    assert_int_equal(settings_reject(settings, &settings->peers.items[1], &why, "no %s", "port"),
                     RH_BAD_CONFIG);
    assert_string_equal(why.message, "job.yaml:3:5: peers: no port");
    settings_reject(settings, &settings->root, &why, "no port");
    assert_string_equal(why.message, "RAILHEAD_ROOT: no port");
    settings_reject(settings, &settings->job, &why, "not set");
    assert_string_equal(why.message, "job: not set");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(code_wins_over_environment_over_file),
        fixture_test(later_list_replaces_earlier),
        fixture_test(empty_variable_is_not_given),
        fixture_test(environment_can_be_turned_off),
        fixture_test(wrong_value_names_its_variable),
        fixture_test(each_variable_is_found_by_its_exact_name),
        fixture_test(misspelt_variable_is_refused),
        fixture_test(variables_of_other_programs_are_passed_over),
        fixture_test(variable_that_asks_for_security_is_refused),
        fixture_test(wrong_option_in_code_is_explained),
        fixture_test(key_file_is_beside_its_yaml_file),
        fixture_test(a_key_file_may_hold_several),
        fixture_test(later_of_key_and_key_file_counts),
        fixture_test(bad_key_is_refused_without_being_shown),
        fixture_test(later_mistake_still_names_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
