#include "config/print.h"
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

#define KEY "correct horse battery staple"

static const char sample[] = "job: \"null\"\n"
                             "rank: 0\n"
                             "root: '[fd00::1]:7000'\n"
                             "peers: ['j.0@tcp://a:1,tcp://b:1', b:2, '\"\\#', '-', 'c:']\n"
                             "links: tcp\n"
                             "network: {include: ['*', 10.0.0.0/8, 'fd00::'], ports: 7000-7003}\n"
                             "timeouts: {start: 1.5s, peer: 2h}\n"
                             "data: {eager_limit: 1000, spin: 0}\n"
                             "tcp: {nodelay: no}\n"
                             "log: {level: off}\n";

/* Takes over `printed`. */
static void assert_loads_again(char *printed)
{
    char *again = print_settings(load(&(rh_options){.yaml = printed}), false);
    assert_string_equal(again, printed);
    free(again);
    free(printed);
}

static void printed_settings_load_to_the_same(void **state)
{
    (void)state;
    assert_loads_again(print_settings(load(NULL), false));
    char *printed = print_settings(load_yaml(sample), true);
    const struct settings *settings = load_yaml(printed);
    free(printed);
    assert_string_equal(settings->job, "null");
    assert_int_equal(settings->rank, 0);
    assert_string_equal(settings->root, "[fd00::1]:7000");
    assert_list(&settings->peers, "j.0@tcp://a:1,tcp://b:1|b:2|\"\\#|-|c:");
    assert_list(&settings->network.include, "*|10.0.0.0/8|fd00::");
    assert_int_equal(settings->network.ports.last, 7003);
    assert_int_equal(settings->timeouts.start, 1500 * MILLISECOND);
    assert_int_equal(settings->data.eager_limit, 1000);
    assert_int_equal(settings->log.level, RH_LOG_OFF);
    assert_false(settings->tcp.nodelay);
}

static void key_is_never_printed(void **state)
{
    (void)state;
    write_file("train.key", KEY);
    static const char *const files[] = {
        "key: " KEY,
        "key_file: train.key",
        "launch: {environment: {RAILHEAD_KEY: " KEY "}}",
        "launch: {environment: [RAILHEAD_KEY=horse]}",
        "launch: {environment: ['RAILHEAD_KEY: horse', RAILHEAD_KEY = horse]}",
        "launch: {environment: [JOB_KEY=correct-horse-battery-staple]}",
        "launch: {command: RAILHEAD_KEY='" KEY "' ./train}",
        "launch: {rsh: env RAILHEAD_KEY='" KEY "' ssh}",
        "{key_file: train.key, launch: {command: [train, --secret, " KEY "]}}"};
    for (size_t at = 0; at < COUNT_OF(files); at++) {
        char *printed = print_settings(load_yaml(files[at]), true);
        assert_null(strstr(printed, "horse"));
        free(printed);
    }
}

static void origins_are_printed_on_request(void **state)
{
    (void)state;
    setenv("RAILHEAD_SIZE", "4", 1);
    char *printed = print_settings(load_yaml("\njob: train"), true);
    assert_non_null(
        strstr(printed, "job: train  # from job.yaml:2\nrank: null\nsize: 4  # from RAILHEAD_SIZE\n"));
    free(printed);
}

static void damaged_file_is_refused_or_loads_again(void **state)
{
    (void)state;
    static const char letters[] = ":,-[]{}'\"#&*!|> \n\t.0a";
    unsigned seed = 1;
    int loaded = 0;
    for (int round = 0; round < 3000; round++) {
        char yaml[sizeof sample];
        memcpy(yaml, sample, sizeof yaml);
        for (int edits = 1 + round % 3; edits; edits--)
            yaml[(size_t)rand_r(&seed) % (sizeof yaml - 1)] =
                letters[(size_t)rand_r(&seed) % (sizeof letters - 1)];

        struct settings settings;
        rh_error why;
        if (settings_load(&settings, &(rh_options){.yaml = yaml}, &why) != RH_OK) {
            assert_int_equal(why.status, RH_BAD_CONFIG);
            assert_memory_equal(why.message, "rh_options.yaml:", strlen("rh_options.yaml:"));
            continue;
        }
        loaded++;
        assert_loads_again(print_settings(&settings, false));
        settings_free(&settings);
    }
    assert_true(loaded > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(printed_settings_load_to_the_same),
        fixture_test(key_is_never_printed),
        fixture_test(origins_are_printed_on_request),
        fixture_test(damaged_file_is_refused_or_loads_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
