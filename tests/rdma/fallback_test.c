/* Where RDMA cannot be used, the job goes on, and each process that finds out says so once. */
#include "hosts.h"

#include <sys/wait.h>
#include <unistd.h>

enum { COMMON_LIMIT = 64 << 10 }; /* on locked memory, which is less than a rail needs */

static void check_tcp_carries(const char *warning, size_t times)
{
    poll_until(rank[0], warnings_with(warning) >= times);
    run_traffic(NULL);
    assert_int_equal(rdma_rails(0, 1), 0);
    assert_int_equal(warnings_with(warning), times);
}

static void missing_devices_lead_to_tcp(void **state)
{
    (void)state;
    model_reset((struct model_setup){0});
    connect_hosts(NULL);
    check_tcp_carries("TCP carries the data in place of RDMA: libibverbs finds no device", 2);
    assert_int_equal(warnings_with(""), 2);
}

static void device_that_one_side_lacks_leads_to_tcp(void **state)
{
    (void)state;
    model_reset((struct model_setup){.devices = 1, .ports = 1});
    connect_hosts(NULL);
    check_tcp_carries("rdma.devices names no InfiniBand or RoCE device", 1);
    assert_int_equal(warnings_with(""), 1);
}

static void ports_that_do_not_reach_each_other_lead_to_tcp(void **state)
{
    (void)state;
    model_reset((struct model_setup){.devices = 2, .ports = 1, .retry_ms = 10});
    model_plug(1, 1, 1);
    connect_hosts(NULL);
    check_tcp_carries("no RDMA path to it works", 1);
    assert_int_equal(warnings_with(""), 1);
}

static void no_locked_memory_for_a_ring_leads_to_tcp(void **state)
{
    (void)state;
    model_reset(ONE_PORT);
    model_limit_locked_memory(1, COMMON_LIMIT);
    connect_hosts(NULL);
    check_tcp_carries("ulimit -l", 1);
}

static void transfer_with_limit_on(int device)
{
    start_hosts(ONE_PORT);
    model_limit_locked_memory(device, COMMON_LIMIT);
    for (int i = 0; i < 2; i++)
        transfer(pattern(LARGE, 1), zeros(LARGE), LARGE);
    poll_until(rank[0], warnings_with("ulimit -l"));
    assert_int_equal(warnings_with(""), 1);
}

static void sender_without_locked_memory_copies_into_the_ring(void **state)
{
    (void)state;
    transfer_with_limit_on(0);
    assert_true(model_counts().bytes_written > 2 * (uint64_t)LARGE);
}

static void receiver_without_locked_memory_reads_through_its_own(void **state)
{
    (void)state;
    transfer_with_limit_on(1);
    assert_true(model_counts().bytes_read > LARGE);
}

static void fork_once(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

static void fork_on_an_old_kernel_leads_to_tcp(void **state)
{
    (void)state;
    start_hosts((struct model_setup){.devices = 2, .ports = 1, .fork_is_unsafe = true});
    run_traffic(fork_once);
    fork_once();
    check_tcp_carries("TCP carries the data in place of RDMA from now on: this process forks", 2);
    assert_int_equal(model_counts().queue_pairs, 0);
    assert_int_equal(warnings_with(""), 2);
}

static void fork_on_a_new_kernel_changes_nothing(void **state)
{
    (void)state;
    start_hosts(ONE_PORT);
    run_traffic(fork_once);
    await_rdma(1);
    assert_int_equal(warnings_with("forks"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        hosts_test(missing_devices_lead_to_tcp),
        hosts_test(device_that_one_side_lacks_leads_to_tcp),
        hosts_test(ports_that_do_not_reach_each_other_lead_to_tcp),
        hosts_test(no_locked_memory_for_a_ring_leads_to_tcp),
        hosts_test(sender_without_locked_memory_copies_into_the_ring),
        hosts_test(receiver_without_locked_memory_reads_through_its_own),
        hosts_test(fork_on_an_old_kernel_leads_to_tcp),
        hosts_test(fork_on_a_new_kernel_changes_nothing),
    };
    return run_with_auth(tests);
}
