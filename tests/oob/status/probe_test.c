/* Which routes a status probe tries, on a platform whose sockets never answer. */
#include "base/error.h"
#include "oob/status/probe.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { PORT = 7000, NETWORK = 42, MANY = 300 };

static struct world {
    struct platform platform;
    struct timers timers;
    struct keyring keys;
    struct interface items[8];
    struct interfaces interfaces;
    nanos now;
    nanos alarm;
    int plain_error; /* for a route with no source and no device */
    size_t open;
    size_t most_open;
    struct text tried;
    struct probe *probe;
} world;

static nanos read_clock(struct platform *platform)
{
    (void)platform;
    return world.now;
}

static void set_alarm(struct platform *platform, nanos at)
{
    (void)platform;
    world.alarm = at;
}

static int list_interfaces(struct platform *platform, struct interfaces *interfaces)
{
    (void)platform;
    *interfaces = (struct interfaces){malloc(sizeof world.items), world.interfaces.count};
    assert_non_null(interfaces->items);
    memcpy(interfaces->items, world.items, sizeof world.items);
    return 0;
}

static int connect_socket(struct platform *platform, const struct connect_params *params,
                          struct socket **socket)
{
    (void)platform;
    struct address to = address_with_port(params->to, 0);
    text_add(&world.tried, "<%s", address_format(&to).text);
    if (params->from.length)
        text_add(&world.tried, " from %s", address_format(&params->from).text);
    text_add(&world.tried, "%s%s>", *params->device ? " by " : "", params->device);
    if (address_is_loopback(&to))
        return -ECONNREFUSED;
    if (world.plain_error && !params->from.length && !*params->device)
        return -world.plain_error;
    *socket = calloc(1, sizeof **socket);
    world.open++;
    world.most_open = MAX(world.most_open, world.open);
    return 0;
}

static int watch_socket(struct socket *socket, unsigned events)
{
    (void)socket;
    (void)events;
    return 0;
}

static void close_socket(struct socket *socket)
{
    world.open--;
    free(socket);
}

static int fill(struct platform *platform, void *bytes, size_t length)
{
    (void)platform;
    memset(bytes, 1, length);
    return 0;
}

static void on_ended(void *owner, struct socket *socket)
{
    (void)owner;
    assert_null(socket);
}

static struct address address_of(const char *literal, uint16_t port)
{
    struct address address;
    assert_true(address_parse(literal, &address));
    return address_with_port(address, port);
}

static void add_interface(const char *name, const char *literal)
{
    struct interface *interface = &world.items[world.interfaces.count++];
    *interface = (struct interface){.address = address_of(literal, 0), .up = true};
    text_copy(interface->name, sizeof interface->name, name);
}

static int set_up(void **state)
{
    (void)state;
    static const struct platform_calls calls = {.now = read_clock,
                                                .set_alarm = set_alarm,
                                                .random = fill,
                                                .interfaces = list_interfaces,
                                                .connect = connect_socket,
                                                .watch = watch_socket,
                                                .close = close_socket};
    world = (struct world){.platform = {.calls = &calls, .host.network = NETWORK},
                           .interfaces.items = world.items,
                           .now = SECOND,
                           .alarm = NEVER};
    timers_init(&world.timers, &world.platform);
    add_interface("lo", "127.0.0.1");
    add_interface("e0", "10.0.0.1");
    add_interface("e0", "fe80::1");
    add_interface("e1", "10.1.0.1");
    add_interface("e1", "fe80::2");
    world.probe = probe_new(&(struct probe_params){&world.timers, &world.keys, "", .ended = on_ended});
    return !world.probe;
}

static int tear_down(void **state)
{
    (void)state;
    probe_free(world.probe);
    free(text_finish(&world.tried));
    return world.open != 0;
}

static void run_for(nanos time)
{
    for (nanos end = world.now + time; world.alarm <= end;) {
        world.now = MAX(world.now, world.alarm);
        world.alarm = NEVER;
        world.platform.alarm(world.platform.owner);
    }
}

static void expect_outcome(Status__Cause cause, const char *text)
{
    rh_error why = {0};
    assert_int_equal(probe_explain(world.probe, &why), cause);
    assert_string_equal(why.message, text);
}

static void a_link_local_address_is_tried_by_each_device(void **state)
{
    (void)state;
    world.plain_error = EINVAL;
    probe_add(world.probe, "", address_of("fe80::9", PORT));
    run_for(SECOND);
    assert_string_equal(world.tried.data, "<fe80::9><fe80::9 by e0><fe80::9 by e1>");
    expect_outcome(STATUS__CAUSE__UNREACHABLE, "[fe80::9]:7000: no answer");
}

static void a_silent_address_is_tried_from_each_source_and_device(void **state)
{
    (void)state;
    probe_add(world.probe, "", address_of("10.9.0.9", PORT));
    run_for(SECOND);
    assert_string_equal(world.tried.data, "<10.9.0.9><10.9.0.9 from 10.0.0.1><10.9.0.9 by e0>"
                                          "<10.9.0.9 from 10.1.0.1><10.9.0.9 by e1>");
}

static void every_one_of_many_addresses_gets_its_turn(void **state)
{
    (void)state;
    struct address address = address_of("10.9.0.0", PORT);
    for (unsigned i = 1; i <= MANY; i++) {
        address.bytes[2] = (uint8_t)(i >> 8);
        address.bytes[3] = (uint8_t)i;
        probe_add(world.probe, "", address);
    }
    run_for(SECOND);
    assert_non_null(strstr(world.tried.data, "<10.9.1.44>"));
    run_for(10 * SECOND);
    assert_non_null(strstr(world.tried.data, "<10.9.1.44 by e1>"));
    assert_in_range(world.most_open, 1, 32);
}

static void add_card(uint64_t network, const char *literal)
{
    struct address addresses[] = {address_of("127.0.0.1", 0), address_of(literal, 0)};
    Wire__Contact contacts[2];
    for (uint32_t i = 0; i < 2; i++) {
        wire__contact__init(&contacts[i]);
        contacts[i].ip = (ProtobufCBinaryData){addresses[i].length, addresses[i].bytes};
        contacts[i].device = i + 1;
    }
    Wire__Card card = WIRE__CARD__INIT;
    card.network = network;
    card.port = PORT;
    card.n_contacts = 2;
    card.contacts = (Wire__Contact *[]){&contacts[0], &contacts[1]};
    probe_add_card(world.probe, &card, &world.interfaces);
    run_for(0);
}

static void a_clone_of_this_host_is_called_and_not_taken_for_dead(void **state)
{
    (void)state;
    add_card(NETWORK, "10.0.0.2");
    assert_string_equal(world.tried.data, "<127.0.0.1><10.0.0.2>");
    expect_outcome(STATUS__CAUSE__UNREACHABLE, "10.0.0.2:7000: no answer");
}

static void a_refusal_on_this_host_shows_death(void **state)
{
    (void)state;
    add_card(NETWORK, "10.0.0.1");
    assert_int_equal(probe_explain(world.probe, &(rh_error){0}), STATUS__CAUSE__DEAD);
}

static void another_host_is_not_sought_at_an_address_of_this_one(void **state)
{
    (void)state;
    add_card(NETWORK + 1, "10.0.0.2");
    assert_string_equal(world.tried.data, "<10.0.0.2>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_link_local_address_is_tried_by_each_device, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_silent_address_is_tried_from_each_source_and_device, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(every_one_of_many_addresses_gets_its_turn, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_clone_of_this_host_is_called_and_not_taken_for_dead, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_refusal_on_this_host_shows_death, set_up, tear_down),
        cmocka_unit_test_setup_teardown(another_host_is_not_sought_at_an_address_of_this_one, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
