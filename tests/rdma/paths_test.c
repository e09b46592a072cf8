/* Which ports are paired, and what they carry. */
#include "hosts.h"

#include <string.h>

enum { STRIPED = 16 << 20, QUEUE_MEMBERS = 15 };

static rh_rail_info rail_from(const char *interface)
{
    rh_rail_info rail;
    for (size_t index = 0;; index++) {
        ok(rh_rail_describe(rank[0], 1, index, &rail));
        if (!strcmp(rail.interface, interface))
            return rail;
    }
}

static void large_message_is_striped_over_two_ports(void **state)
{
    (void)state;
    start_hosts(TWO_PORTS);
    transfer(pattern(STRIPED, 1), zeros(STRIPED), STRIPED);
    assert_true(rail_from("model0:1").bytes_sent > EAGER);
    assert_true(rail_from("model0:2").bytes_sent > EAGER);
    assert_true(rails_of(0, 1, "tcp", &(size_t){0}).bytes_sent < EAGER);
}

static void crossed_cables_are_found(void **state)
{
    (void)state;
    model_reset((struct model_setup){.devices = 2, .ports = 2, .retry_ms = 10});
    model_plug(0, 2, 1);
    model_plug(1, 1, 1);
    connect_hosts(NULL);
    await_rdma(2);
    assert_string_equal(rail_from("model0:1").remote, "lid 4");
    assert_string_equal(rail_from("model0:2").remote, "lid 3");
    run_traffic(NULL);
    assert_int_equal(warnings_with("TCP carries"), 0);
}

static void roce_port_is_reached_by_its_ipv4_address(void **state)
{
    (void)state;
    start_hosts((struct model_setup){.devices = 2, .ports = 1, .roce = true});
    assert_string_equal(rail_from("model0:1").local, "192.0.2.1");
    assert_string_equal(rail_from("model0:1").remote, "192.0.2.3");
}

static void smallest_ring_carries_everything(void **state)
{
    (void)state;
    model_reset(ONE_PORT);
    connect_hosts("rdma.ring_size=16KiB");
    await_rdma(1);
    run_traffic(NULL);
    assert_true(rail_from("model0:1").bytes_sent > LARGE);
}

static void port_that_is_plugged_in_later_is_used(void **state)
{
    (void)state;
    model_reset(ONE_PORT);
    model_set_port_active(0, 1, false);
    connect_hosts(NULL);
    poll_until(rank[0], warnings_with("port 1 of model0 is not active"));
    model_set_port_active(0, 1, true);
    await_rdma(1);
}

static rh_context *open_stranger(void)
{
    const rh_options options = {
        .flags = RH_NO_ENVIRONMENT | RH_NO_LAUNCHER,
        .yaml = "{key: a key for the tests, network: {include: lo}, links: rdma}",
    };
    rh_context *rh;
    ok(rh_init(&options, &rh, NULL));
    return rh;
}

static bool has_received_by_rdma(rh_context *rh, rh_peer peer)
{
    rh_request *request;
    ok(rh_recv(rank[0], RH_ANY_PEER, TAG, RH_EXACT_TAG, NULL, 0, &request));
    ok(rh_send(rh, peer, TAG, NULL, 0, NULL));
    rh_peer sender = completes(rank[0], request).peer;
    rh_rail_info rail;
    for (size_t index = 0; rh_rail_describe(rank[0], sender, index, &rail) == RH_OK; index++)
        if (!strcmp(rail.link, "rdma") && rail.bytes_received)
            return true;
    return false;
}

static void device_has_more_peers_than_one_completion_queue_holds(void **state)
{
    (void)state;
    model_reset((struct model_setup){.devices = 1, .ports = 1});
    open_rank(0, 1, NULL);
    join_job(1);
    rh_context *others[QUEUE_MEMBERS + 2];
    rh_peer peers[COUNT_OF(others)];
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        others[i] = open_stranger();
        ok(rh_peer_from_uri(others[i], rh_uri(rank[0]), &peers[i], NULL));
        poll_until(rank[0], has_received_by_rdma(others[i], peers[i]));
    }
    assert_int_equal(model_counts().completion_queues, COUNT_OF(others) + 2);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        poll_until(rank[0], has_received_by_rdma(others[i], peers[i]));
        ok(rh_finalize(others[i], PATIENCE, NULL));
    }
    poll_until(rank[0], model_counts().queue_pairs == 0);
}

int main(void)
{
    const struct CMUnitTest both[] = {
        hosts_test(large_message_is_striped_over_two_ports),
        hosts_test(smallest_ring_carries_everything),
    };
    const struct CMUnitTest sealed[] = {
        hosts_test(crossed_cables_are_found),
        hosts_test(roce_port_is_reached_by_its_ipv4_address),
        hosts_test(port_that_is_plugged_in_later_is_used),
        hosts_test(device_has_more_peers_than_one_completion_queue_holds),
    };
    return run_sealed(both) + run_with_auth(both) + run_sealed(sealed);
}
