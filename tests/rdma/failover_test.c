/* A fault moves the traffic to another port or to TCP, and it returns when the fault is over. */
#include "hosts.h"

#include <sys/socket.h>

enum { ERRORS = 5, NEVER_MS = 1000000, DESCRIPTORS = 256 };

static uint64_t sent_by(const char *link)
{
    return rails_of(0, 1, link, &(size_t){0}).bytes_sent;
}

static void check_traffic_goes_by(const char *link)
{
    uint64_t before = sent_by(link);
    run_traffic(NULL);
    assert_true(sent_by(link) > before + LARGE);
}

static void fail_over(void (*fault)(void), size_t rails_left)
{
    run_traffic(fault);
    await_rdma_rails(0, 1, rails_left);
    check_traffic_goes_by(rails_left ? "rdma" : "tcp");
}

static void come_back(size_t rails)
{
    await_rdma(rails);
    check_traffic_goes_by("rdma");
}

static void take_port_down(void)
{
    model_set_port_active(1, 1, false);
}

static void only_port_goes_down_and_comes_back(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    fail_over(take_port_down, 0);
    model_set_port_active(1, 1, true);
    come_back(1);
}

static void other_port_takes_over(void **state)
{
    (void)state;
    start_hosts(TWO_PORTS);
    fail_over(take_port_down, 1);
    model_set_port_active(1, 1, true);
    come_back(2);
}

static void drop_in_silence(void)
{
    model_plug(1, 1, BLACK_HOLE);
}

static void black_hole_is_found_by_the_adapter(void **state)
{
    (void)state;
    start_hosts((struct model_setup){.devices = 2, .ports = 1, .retry_ms = 10});
    fail_over(drop_in_silence, 0);
    model_plug(1, 1, 0);
    come_back(1);
}

/* A switch may take a while to forward on a port that has just come up. */
static void port_that_comes_back_late_is_remembered_to_have_worked(void **state)
{
    (void)state;
    start_hosts((struct model_setup){.devices = 2, .ports = 1, .retry_ms = 100});
    fail_over(take_port_down, 0);
    poll_until(rank[0], model_counts().queue_pairs == 0);
    drop_in_silence();
    model_set_port_active(1, 1, true);
    poll_until(rank[0], model_counts().queue_pairs == 2);
    poll_until(rank[0], model_counts().queue_pairs == 0);
    model_plug(1, 1, 0);
    come_back(1);
    assert_int_equal(warnings_with("no RDMA path"), 0);
}

/* Some adapters retry for many seconds, whatever they are asked. */
static void black_hole_is_found_without_the_adapter(void **state)
{
    (void)state;
    start_hosts((struct model_setup){.devices = 2, .ports = 1, .retry_ms = NEVER_MS});
    fail_over(drop_in_silence, 0);
    model_plug(1, 1, 0);
    come_back(1);
}

static void read_that_never_ends_is_given_up(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    model_hold_reads(true);
    transfer(pattern(LARGE, 1), zeros(LARGE), LARGE);
    assert_true(rails_failed() > 0);
}

static void fail_queue_pairs(void)
{
    static int turn;
    model_fail_queue_pairs(turn++ % 2);
}

static void queue_pair_errors_lose_nothing(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    for (int i = 0; i < ERRORS; i++) {
        run_traffic(fail_queue_pairs);
        await_rdma(1);
    }
    assert_true(rails_failed() >= ERRORS);
    assert_true(counters_of(rank[0], 1).frames_resent > 0);
    come_back(1);
}

static void fail_device(void)
{
    model_set_device_failed(0, true);
}

static void device_fails_and_comes_back(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    fail_over(fail_device, 0);
    poll_until(rank[0], model_counts().open_devices == 1);
    model_set_device_failed(0, false);
    come_back(1);
}

static void break_everything(void)
{
    model_fail_queue_pairs(0);
    for (int fd = 3; fd < DESCRIPTORS; fd++) {
        struct sockaddr_storage name = {0};
        if (!getpeername(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) &&
            name.ss_family == AF_INET)
            shutdown(fd, SHUT_RDWR);
    }
}

static void rdma_and_tcp_fail_together(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    run_traffic(break_everything);
    come_back(1);
}

int main(void)
{
    const struct CMUnitTest both[] = {
        hosts_test(only_port_goes_down_and_comes_back), hosts_test(other_port_takes_over),
        hosts_test(black_hole_is_found_by_the_adapter), hosts_test(queue_pair_errors_lose_nothing),
        hosts_test(rdma_and_tcp_fail_together),
    };
    const struct CMUnitTest sealed[] = {
        hosts_test(black_hole_is_found_without_the_adapter),
        hosts_test(port_that_comes_back_late_is_remembered_to_have_worked),
    };
    const struct CMUnitTest plain[] = {
        hosts_test(read_that_never_ends_is_given_up),
        hosts_test(device_fails_and_comes_back),
    };
    return run_sealed(both) + run_with_auth(both) + run_sealed(sealed) + run_with_auth(plain);
}
