#include "config/table.h"
#include "fixture.h"

static void every_row_fits_its_field(void **state)
{
    (void)state;
    setting_for_each (row) {
        assert_int_equal(row->size, row->type->size);
        assert_non_null(row->help);
        assert_ptr_equal(setting_find(row->name), row);
        assert_ptr_equal(setting_suggest(row->name), row);
    }
}

static void defaults_need_no_input(void **state)
{
    (void)state;
    const struct settings *settings = load(NULL);
    assert_null(settings->job);
    assert_null(settings->key);
    assert_int_equal(settings->rank, -1);
    assert_int_equal(settings->size, 0);
    assert_int_equal(settings->listen_fd, -1);
    assert_int_equal(settings->network.ports.last, 0);
    assert_int_equal(settings->links, LINK_SHM | LINK_RDMA | LINK_TCP);
    assert_int_equal(settings->security, SECURITY_AUTO);
    assert_int_equal(settings->timeouts.peer, 30 * SECOND);
    assert_int_equal(settings->data.eager_limit, 128 * KIB);
    assert_int_equal(settings->data.spin, 500 * MICROSECOND);
    assert_true(settings->tcp.nodelay);
    assert_int_equal(settings->log.level, RH_LOG_WARN);
    assert_false(settings_given(settings, &settings->links));
}

static void sizes_take_units(void **state)
{
    (void)state;
    assert_int_equal(load(SETTINGS("pool.cache=4096"))->pool.cache, 4096);
    assert_int_equal(load(SETTINGS("pool.cache=64k"))->pool.cache, 65536);
    assert_int_equal(load(SETTINGS("pool.cache=64 KiB"))->pool.cache, 65536);
    assert_int_equal(load(SETTINGS("pool.cache=2MB"))->pool.cache, 2000000);
    assert_int_equal(load(SETTINGS("pool.cache=1.5GiB"))->pool.cache, 1536 * MIB);
    assert_int_equal(load(SETTINGS("pool.cache=0"))->pool.cache, 0);
    assert_refused(SETTINGS("pool.cache=3 parsecs"),
                   "*pool.cache: \"3 parsecs\" is not a size; write a size from 0 to 1024GiB");
    assert_refused(SETTINGS("pool.cache=1.5"), "*is not a size*");
    assert_refused(SETTINGS("pool.cache=MiB"), "*is not a size*");
    assert_refused(SETTINGS("pool.cache=1,5MiB"), "*is not a size*");
}

static void durations_need_units(void **state)
{
    (void)state;
    assert_int_equal(load(SETTINGS("timeouts.peer=250ms"))->timeouts.peer, 250 * MILLISECOND);
    assert_int_equal(load(SETTINGS("timeouts.peer=.5s"))->timeouts.peer, 500 * MILLISECOND);
    assert_int_equal(load(SETTINGS("timeouts.peer=2 min"))->timeouts.peer, 120 * SECOND);
    assert_int_equal(load(SETTINGS("timeouts.peer=1.25h"))->timeouts.peer, 75 * MINUTE);
    assert_int_equal(load(SETTINGS("data.spin=5\u00b5s"))->data.spin, 5 * MICROSECOND);
    assert_int_equal(load(SETTINGS("data.spin=0"))->data.spin, 0);
    assert_refused(SETTINGS("timeouts.peer=30"), "*\"30\" has no unit; write 30s or 30ms");
    assert_refused(SETTINGS("timeouts.peer=0"), "*\"0\" is too small; write a duration from 1ms to 1000h");
    assert_refused(SETTINGS("timeouts.peer=-3s"), "*is not a duration*");
}

static void durations_may_have_several_parts(void **state)
{
    (void)state;
    assert_int_equal(load(SETTINGS("timeouts.peer=1m30s"))->timeouts.peer, 90 * SECOND);
    assert_int_equal(load(SETTINGS("timeouts.peer=1 h 30 min"))->timeouts.peer, 90 * MINUTE);
    assert_int_equal(load(SETTINGS("timeouts.peer=1d2h0m1.5s"))->timeouts.peer,
                     26 * HOUR + 1500 * MILLISECOND);
    assert_refused(SETTINGS("timeouts.peer=1m30"), "*is not a duration*");
    assert_refused(SETTINGS("timeouts.peer=30s1m"), "*is not a duration*");
    assert_refused(SETTINGS("timeouts.peer=1m1m"), "*is not a duration*");
    assert_refused(SETTINGS("timeouts.peer=1000h1s"), "*is too large*");
    assert_refused(SETTINGS("timeouts.peer=99999999999h99999999999999m"), "*is too large*");
}

static void numbers_never_wrap(void **state)
{
    (void)state;
    assert_int_equal(load(SETTINGS("rank=010"))->rank, 10);
    assert_refused(SETTINGS("network.streams=17"), "*is too large; write a whole number from 1 to 16");
    assert_refused(SETTINGS("rank=4294967297"), "*is too large*");
    assert_refused(SETTINGS("rank=18446744073709551617"), "*is too large*");
    assert_refused(SETTINGS("pool.cache=17179869184GiB"), "*is too large*");
    assert_refused(SETTINGS("timeouts.peer=2562047.9h"), "*is too large*");
    assert_refused(SETTINGS("rank=1.5"), "*is not a whole number*");
    assert_refused(SETTINGS("rank=0x10"), "*is not a whole number*");
}

static void ports_are_one_or_a_range(void **state)
{
    (void)state;
    assert_int_equal(load(SETTINGS("network.ports=7000"))->network.ports.last, 7000);
    const struct settings *settings = load(SETTINGS("network.ports=7000 - 7003"));
    assert_int_equal(settings->network.ports.first, 7000);
    assert_int_equal(settings->network.ports.last, 7003);
    assert_refused(SETTINGS("network.ports=7010-7000"), "*; write 7000-7010");
    assert_refused(SETTINGS("network.ports=7000..7010"), "*; write 7000-7010");
    assert_refused(SETTINGS("network.ports=7000 7010"), "*; write 7000-7010");
    assert_refused(SETTINGS("network.ports=7000-"), "*is not a port range; write a port from*");
    assert_refused(SETTINGS("network.ports=7000-70000"), "*is not a port range; write a port from*");
}

static void choices_are_checked(void **state)
{
    (void)state;
    assert_int_equal(load(SETTINGS("security=None"))->security, SECURITY_NONE);
    assert_int_equal(load(SETTINGS("links=tcp"))->links, LINK_TCP);
    assert_false(load(SETTINGS("tcp.nodelay=off"))->tcp.nodelay);
    assert_refused(SETTINGS("log.level=debgu"), "*did you mean debug?");
    assert_refused(SETTINGS("log.level=loud"), "*write off, error, warn, info or debug");
    assert_refused(SETTINGS("tcp.nodelay=maybe"), "*write true or false");
    assert_refused(&(rh_options){.yaml = "links: []"},
                   "*links: nothing could carry data; write shm, rdma, tcp or several");
}

static void control_is_a_list_in_order_of_preference(void **state)
{
    (void)state;
    const struct ranking *control = &load(SETTINGS("control=ud, tcp"))->control;
    assert_true(control->count == 2 && control->items[0] == CONTROL_UD && control->items[1] == CONTROL_TCP);
    assert_refused(SETTINGS("control=udp,tcp,udp"), "*\"udp\" is in the list twice");
    assert_refused(SETTINGS("control=infiniband"), "*is not known; write tcp, udp or ud, or a list of these");
    assert_refused(&(rh_options){.yaml = "control: []"}, "*control: nothing could carry control messages*");
}

static void lists_split_but_keep_uris_whole(void **state)
{
    (void)state;
    assert_list(&load(SETTINGS("peers=a:1, b:2 c:3,"))->peers, "a:1|b:2|c:3");
    assert_list(&load(SETTINGS("peers=[a:1, [::1]:2]"))->peers, "a:1|[::1]:2");
    assert_list(&load(SETTINGS("peers=[::1]:1,[::1]:2"))->peers, "[::1]:1|[::1]:2");
    assert_list(&load(SETTINGS("peers=[]"))->peers, "");
    assert_list(&load(SETTINGS("peers=tcp://a:1,tcp://b:2"))->peers, "tcp://a:1|tcp://b:2");
    assert_list(&load(SETTINGS("peers=j.0@tcp://a:1,tcp://b:1,j.1@tcp://c:1"))->peers,
                "j.0@tcp://a:1,tcp://b:1|j.1@tcp://c:1");
    assert_list(&load(SETTINGS("network.advertise=[fd00::1]"))->network.advertise, "[fd00::1]");
    assert_list(&load(SETTINGS("network.include=[ei]th[01]"))->network.include, "[ei]th[01]");
    assert_list(&load(SETTINGS("network.include=[e0]"))->network.include, "e0");
}

static void interfaces_are_names_globs_or_subnets(void **state)
{
    (void)state;
    assert_list(
        &load(SETTINGS("network.include=eth0.100,ib*,10.0.0.0/16,10.1.2.3,fd00::/64"))->network.include,
        "eth0.100|ib*|10.0.0.0/16|10.1.2.3|fd00::/64");
    assert_refused(SETTINGS("network.include=10.0.0.0/33"), "*is not a subnet; write it like 10.0.0.0/16*");
    assert_refused(SETTINGS("network.exclude=10.0.*"), "*is not a subnet*");
    assert_refused(SETTINGS("network.prefer=10.0.0/24"), "*is not a subnet*");
    assert_refused(SETTINGS("network.include=^docker0"), "*name it in network.exclude");
}

static void job_name_is_safe_in_a_uri(void **state)
{
    (void)state;
    assert_string_equal(load(SETTINGS("job=Run_7.b-2"))->job, "Run_7.b-2");
    assert_refused(SETTINGS("job=a@b"), "*\"a@b\" is not a name; write up to 64 letters*");
    assert_refused(SETTINGS("job=a\033[2J"), "*job: this has the control character 0x1b; remove it");
}

static void settings_must_agree_with_each_other(void **state)
{
    (void)state;
    assert_refused(SETTINGS("rank=4", "size=4"), "*rank: a job of size 4 has no rank 4; write 0 to 3");
    assert_refused(SETTINGS("data.fragment_size=4KiB", "data.eager_limit=8KiB"),
                   "*is more than data.fragment_size*");
    assert_int_equal(load(SETTINGS("data.fragment_size=4KiB"))->data.eager_limit, 4 * KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(every_row_fits_its_field),
        fixture_test(defaults_need_no_input),
        fixture_test(sizes_take_units),
        fixture_test(durations_need_units),
        fixture_test(durations_may_have_several_parts),
        fixture_test(numbers_never_wrap),
        fixture_test(ports_are_one_or_a_range),
        fixture_test(choices_are_checked),
        fixture_test(control_is_a_list_in_order_of_preference),
        fixture_test(lists_split_but_keep_uris_whole),
        fixture_test(interfaces_are_names_globs_or_subnets),
        fixture_test(job_name_is_safe_in_a_uri),
        fixture_test(settings_must_agree_with_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
