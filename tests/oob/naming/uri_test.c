#include "base/compiler.h"
#include "oob/naming/uri.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void a_uri_gives_its_name_and_every_kind_of_address(void **state)
{
    (void)state;
    struct uri *uri = NULL;
    const char *text = "my.job.12@tcp://10.0.0.1:7000,tcp://[fd00::1]:7001,tcp://node-2.example:65535";
    assert_int_equal(uri_parse(text, &uri, NULL), RH_OK);
    assert_string_equal(uri->job, "my.job");
    assert_int_equal(uri->rank, 12);
    assert_int_equal(uri->count, 3);
    assert_string_equal(address_format(&uri->locations[1].address).text, "[fd00::1]:7001");
    assert_int_equal(uri->locations[2].address.length, 0);

    struct text again = {0};
    text_add(&again, "%s.%u@", uri->job, uri->rank);
    for (size_t i = 0; i < uri->count; i++)
        uri_add_location(&again, uri->locations[i].host, uri->locations[i].address.port);
    assert_string_equal(again.data, text);
    free(text_finish(&again));
    free(uri);
}

static void name_and_scheme_may_be_left_out(void **state)
{
    (void)state;
    struct uri *uri = NULL;
    assert_int_equal(uri_parse("localhost:7000", &uri, NULL), RH_OK);
    assert_string_equal(uri->job, "");
    assert_true(location_is_loopback(&uri->locations[0]));
    free(uri);
}

static void a_queue_pair_is_named_by_lid_or_gid_or_both(void **state)
{
    (void)state;
    static const char *const addresses[] = {"ud://lid=12/port=2/qpn=583/qkey=0x1234",
                                            "ud://gid=::ffff:10.0.0.1/port=1/qpn=16777215/qkey=0x7fffffff",
                                            "ud://lid=1/gid=fe80::2:c903:1:2/port=1/qpn=9/qkey=0x1"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        struct text text = {0};
        text_add(&text, "train.3@%s,udp://node1:7000", addresses[i]);
        struct uri *uri = NULL;
        assert_int_equal(uri_parse(text.data, &uri, NULL), RH_OK);
        free(text_finish(&text));
        assert_true(uri->count == 1 && uri->locations[0].address.port == 7000);
        ib_address_write(&uri->ib, &text);
        assert_string_equal(text.data, addresses[i]);
        free(text_finish(&text));
        free(uri);
    }
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "is not an address"},
        {"node1", "has no port"},
        {"fd00::1", "has no port"},
        {"node1:", "needs a port"},
        {"node1:0", "needs a port"},
        {"node1:65536", "needs a port"},
        {"node1:70x", "needs a port"},
        {"node1:7000,", "is not an address"},
        {"10.0.0.256:7000", "is not an address"},
        {"[node1]:7000", "is not an address"},
        {"[fd00::1:7000", "is not an address"},
        {"[fd00::1]7000", "is not an address"},
        {"no de:7000", "is not an address"},
        {"http://node1:80", "unknown scheme"},
        {"ud://node1:7000", "is not a fabric address"},
        {"ud://port=1/qpn=2/qkey=3", "is not a fabric address"},
        {"ud://lid=65536/port=1/qpn=2/qkey=3", "is not a fabric address"},
        {"ud://gid=10.0.0.1/port=1/qpn=2/qkey=3", "is not a fabric address"},
        {"ud://lid=1/port=1/qpn=16777216/qkey=3", "is not a fabric address"},
        {"ud://lid=1/port=1/qpn=2", "is not a fabric address"},
        {"ud://lid=1/port=1/qpn=2/qkey=0x80000000", "is not a fabric address"},
        {"ud://lid=1/port=1/qpn=2/qkey=3/more", "is not a fabric address"},
        {"ud://lid=1/port=1/qpn=2/qkey=3,ud://lid=2/port=1/qpn=2/qkey=3", "only one"},
        {"train@node1:7000", "is not a name"},
        {"train.-1@node1:7000", "is not a name"},
        {"train.4294967296@node1:7000", "is not a name"},
        {".1@node1:7000", "is not a job name"},
        {"a b.1@node1:7000", "is not a job name"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct uri *uri = NULL;
        rh_error why = {RH_OK, ""};
        if (uri_parse(cases[i][0], &uri, &why) != RH_INVALID || uri || !strstr(why.message, cases[i][1]))
            fail_msg("\"%s\" gave: %s", cases[i][0], why.message);
    }
}

static void overlong_parts_are_refused(void **state)
{
    (void)state;
    char text[1024] = "";
    memset(text, 'a', 900);
    memcpy(text + 900, ".1@a:1", 7);
    struct uri *uri = NULL;
    assert_int_equal(uri_parse(text, &uri, NULL), RH_INVALID);
    memcpy(text + 900, ":1", 3);
    assert_int_equal(uri_parse(text, &uri, NULL), RH_INVALID);
    memset(text, ',', 900);
    assert_int_equal(uri_parse(text, &uri, NULL), RH_INVALID);
}

static void subnets_end_at_any_bit(void **state)
{
    (void)state;
    struct address subnet;
    struct address inside;
    struct address outside;
    assert_true(address_parse("10.0.16.0", &subnet) && address_parse("::ffff:10.0.31.255", &inside) &&
                address_parse("10.0.32.0", &outside));
    assert_true(address_in_subnet(&inside, &subnet, 20));
    assert_false(address_in_subnet(&outside, &subnet, 20));
    assert_true(address_in_subnet(&outside, &subnet, 0));
    assert_false(address_in_subnet(&subnet, &subnet, 33));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_uri_gives_its_name_and_every_kind_of_address),
        cmocka_unit_test(name_and_scheme_may_be_left_out),
        cmocka_unit_test(a_queue_pair_is_named_by_lid_or_gid_or_both),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(overlong_parts_are_refused),
        cmocka_unit_test(subnets_end_at_any_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
