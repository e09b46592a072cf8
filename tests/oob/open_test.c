/* What a process makes of its settings before it calls anybody. Only loopback is ever listened on. */
#include "base/text.h"
#include "oob/core/interfaces.h"
#include "oob/oob.h"

#include <event2/event.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define SETTINGS(...) ((const char *[]){__VA_ARGS__, NULL})

static void load(struct settings *settings, const char *const *words)
{
    rh_error why;
    if (settings_load(settings, &(rh_options){.flags = RH_NO_ENVIRONMENT, .settings = words}, &why) != RH_OK)
        fail_msg("%s", why.message);
}

/* The URI, or the diagnosis. */
static void expect_opening(const char *const *words, rh_status status, const char *text)
{
    struct settings settings;
    load(&settings, words);
    struct logger log = {0};
    struct oob_setup setup = {
        .loop = event_base_new(), .settings = &settings, .log = &log, .detect_launcher = true};
    struct oob *oob = NULL;
    rh_error why;
    assert_int_equal(oob_open(&setup, &oob, &why), status);
    const char *said = oob ? oob_identity(oob)->uri : why.message;
    if (!strstr(said, text))
        fail_msg("\"%s\" is not in: %s", text, said);
    oob_close(oob);
    event_base_free(setup.loop);
    settings_free(&settings);
}

static void a_process_alone_is_rank_0_of_1_on_loopback(void **state)
{
    (void)state;
    expect_opening(SETTINGS("log.level=off"), RH_OK, ".0@tcp://127.0.0.1:");
    expect_opening(SETTINGS("job=store"), RH_OK, "store.0@tcp://127.0.0.1:");
}

static void a_launchers_variables_rule_out_running_alone(void **state)
{
    (void)state;
    setenv("SLURM_NTASKS", "4", 1);
    expect_opening(SETTINGS("job=train"), RH_BAD_CONFIG,
                   "SLURM_NTASKS=4 says that this process is one of several");
    expect_opening(SETTINGS("job=train", "size=1"), RH_OK, "train.0@");
    unsetenv("SLURM_NTASKS");
}

static void half_a_description_of_a_job_says_what_is_missing(void **state)
{
    (void)state;
    expect_opening(SETTINGS("root=127.0.0.1:7000", "rank=1"), RH_BAD_CONFIG, "set RAILHEAD_SIZE");
    expect_opening(SETTINGS("root=127.0.0.1:7000", "size=2"), RH_BAD_CONFIG, "set RAILHEAD_RANK");
    expect_opening(SETTINGS("peers=localhost:7000,localhost:7001"), RH_BAD_CONFIG,
                   "set RAILHEAD_RANK to say which");
}

static void wrong_addresses_are_named(void **state)
{
    (void)state;
    expect_opening(SETTINGS("root=node1", "rank=1", "size=2"), RH_BAD_CONFIG, "\"node1\" has no port");
    expect_opening(SETTINGS("peers=a:1,b:1", "size=3"), RH_BAD_CONFIG, "3 is not the number of peers");
    expect_opening(SETTINGS("peers=a:1,b:1", "rank=2"), RH_BAD_CONFIG, "no rank 2 among 2 peers");
    expect_opening(SETTINGS("peers=train.1@tcp://a:1"), RH_BAD_CONFIG, "the URI names train.1");
    expect_opening(SETTINGS("network.advertise=a:b"), RH_BAD_CONFIG, "needs a port");
    expect_opening(SETTINGS("network.include=l0"), RH_BAD_CONFIG, "\"l0\" matches no usable interface");
    expect_opening(SETTINGS("listen_fd=900"), RH_BAD_CONFIG, "descriptor 900 is no listening TCP socket");
}

static void advertised_addresses_come_first_and_default_to_the_own_port(void **state)
{
    (void)state;
    expect_opening(SETTINGS("job=a", "network.advertise=gate.invalid:443,fd00::7"), RH_OK,
                   "a.0@tcp://gate.invalid:443,tcp://[fd00::7]:");
}

static void count_line(void *user, rh_log_level level, const char *line)
{
    (void)line;
    *(int *)user += level == RH_LOG_WARN;
}

static rh_status check(const char *setting, int *warnings)
{
    struct settings settings;
    load(&settings, SETTINGS(setting));
    *warnings = 0;
    struct logger log = {.level = RH_LOG_WARN, .sink = count_line, .user = warnings};
    rh_status status = oob_check_settings(&settings, &log, NULL);
    settings_free(&settings);
    return status;
}

static void a_file_for_other_hosts_passes_the_check_with_a_warning(void **state)
{
    (void)state;
    int warnings = 0;
    assert_true(check("network.include=203.0.113.77/32", &warnings) == RH_OK && warnings);
    assert_true(check("network.include=lo,no-such-card", &warnings) == RH_OK && warnings);
    assert_true(check("network.exclude=no-such-card", &warnings) == RH_OK && !warnings);
    assert_int_equal(check("network.include=no-such-card", &warnings), RH_BAD_CONFIG);
}

/* The host also has fd00::9 on ib0. */
static const char *reason_for(const char *name, const char *literal, bool up, const char *const *words)
{
    struct settings settings;
    load(&settings, words);
    struct interface host[] = {{.up = up, .device = strcmp(name, "ib0") ? 2 : 1}, {"ib0", 1, .up = true}};
    text_copy(host[0].name, sizeof host[0].name, name);
    assert_true(address_parse(literal, &host[0].address) && address_parse("fd00::9", &host[1].address));
    interfaces_choose(&(struct interfaces){host, COUNT_OF(host)}, &settings);
    settings_free(&settings);
    return host[0].included ? "used" : host[0].reason;
}

static void interfaces_are_chosen_by_name_glob_and_subnet(void **state)
{
    (void)state;
    const char *const *none = SETTINGS("job=a");
    const char *const *some =
        SETTINGS("network.include=ib*,10.1.0.0/16,169.254.0.0/16", "network.exclude=ib1");
    assert_string_equal(reason_for("e0", "10.0.0.1", true, none), "used");
    assert_string_equal(reason_for("e0", "10.0.0.1", false, none), "down");
    assert_string_equal(reason_for("e0", "169.254.3.1", true, none), "link-local");
    assert_string_equal(reason_for("e0", "169.254.3.1", true, some), "used");
    assert_string_equal(reason_for("ib0", "fe80::1", true, some), "link-local");
    assert_string_equal(reason_for("ib2", "fe80::1", true, some), "used");
    assert_string_equal(reason_for("ib0", "fd00::1", true, some), "used");
    assert_string_equal(reason_for("ib1", "10.1.0.1", true, some), "in network.exclude");
    assert_string_equal(reason_for("e0", "10.1.0.1", true, some), "used");
    assert_string_equal(reason_for("e0", "10.2.0.1", true, some), "not in network.include");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_alone_is_rank_0_of_1_on_loopback),
        cmocka_unit_test(a_launchers_variables_rule_out_running_alone),
        cmocka_unit_test(half_a_description_of_a_job_says_what_is_missing),
        cmocka_unit_test(wrong_addresses_are_named),
        cmocka_unit_test(advertised_addresses_come_first_and_default_to_the_own_port),
        cmocka_unit_test(a_file_for_other_hosts_passes_the_check_with_a_warning),
        cmocka_unit_test(interfaces_are_chosen_by_name_glob_and_subnet),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
