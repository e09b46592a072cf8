/* The control plane alone. */
#include "job.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static int connect_to(int from, int to)
{
    int fd;
    rh_request *request;
    ok(rh_socket_connect(rank[from], to, &fd, NULL, &request));
    assert_int_equal(completes(rank[from], request).peer, to);
    assert_int_equal(write(fd, &(char){(char)from}, 1), 1);
    return fd;
}

/* Returns who called, which is also what the socket says. */
static rh_peer accept_from(rh_peer peer)
{
    int fd;
    char caller;
    rh_request *request;
    ok(rh_socket_accept(rank[0], peer, &fd, NULL, &request));
    rh_result result = completes(rank[0], request);
    assert_true(!(fcntl(fd, F_GETFL) & O_NONBLOCK) && fcntl(fd, F_GETFD) & FD_CLOEXEC);
    assert_true(read(fd, &caller, 1) == 1 && caller == result.peer);
    close(fd);
    return result.peer;
}

static void accept_takes_the_oldest_socket_from_its_peer_and_no_rail_is_made(void **state)
{
    (void)state;
    start_job(3);
    const int callers[] = {1, 2, 1, 2};
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        close(connect_to(callers[i], 0));
    assert_int_equal(accept_from(2), 2);
    assert_int_equal(accept_from(RH_ANY_PEER), 1);
    assert_int_equal(accept_from(RH_ANY_PEER), 1);
    assert_int_equal(counters_of(rank[0], RH_ALL_PEERS).rails_opened, 0);
}

static void both_sides_connect_several_at_once_and_the_sockets_outlive_the_job(void **state)
{
    (void)state;
    enum { EACH = 4 };
    start_job(2);
    int fds[2][2 * EACH];
    rh_request *requests[2][2 * EACH];
    for (int i = 0; i < EACH; i++) {
        for (int side = 0; side < 2; side++) {
            ok(rh_socket_connect(rank[side], 1 - side, &fds[side][i], NULL, &requests[side][i]));
            ok(rh_socket_accept(rank[side], 1 - side, &fds[side][EACH + i], NULL, &requests[side][EACH + i]));
        }
    }
    for (int side = 0; side < 2; side++)
        ok(rh_wait_all(rank[side], requests[side], 2 * EACH, PATIENCE, NULL, NULL));
    for (int side = 0; side < 2; side++)
        ok(leave(side, PATIENCE, NULL));
    for (int i = 0, heard; i < 2 * EACH; i++) {
        int out = fds[i % 2][i / 2];
        int in = fds[1 - i % 2][EACH + i / 2];
        assert_true(write(out, &i, sizeof i) > 0 && read(in, &heard, sizeof heard) > 0 && heard == i);
        close(out);
        close(in);
    }
}

static void full_backlog_holds_up_a_caller_but_not_an_awaited_one(void **state)
{
    (void)state;
    start_job(3);
    for (int i = 0; i < 64; i++)
        close(connect_to(1, 0));
    int late;
    int awaited;
    rh_request *connecting;
    rh_request *accepting;
    rh_result result;
    ok(rh_socket_connect(rank[1], 0, &late, NULL, &connecting));
    poll_until(rank[1], rh_wait(rank[1], connecting, 1, &result) != RH_TIMEOUT ||
                            strstr(result.message, "until it has accepted"));
    gives(RH_TIMEOUT, result.status);

    ok(rh_socket_accept(rank[0], 2, &awaited, NULL, &accepting));
    close(connect_to(2, 0));
    completes(rank[0], accepting);
    accept_from(1);
    completes(rank[1], connecting);
    close(awaited);
    close(late);
}

static void waiting_for_a_socket_ends_with_a_cancel_or_with_the_peer(void **state)
{
    (void)state;
    start_job_with_child(0);
    stop_child();
    int fds[4];
    rh_request *requests[4];
    for (int i = 0; i < 4; i += 2) {
        ok(rh_socket_connect(rank[0], 1, &fds[i], NULL, &requests[i]));
        ok(rh_socket_accept(rank[0], 1, &fds[i + 1], NULL, &requests[i + 1]));
    }
    stays_pending(rank[0], requests[0]);
    ok(rh_cancel(rank[0], requests[0]));
    ok(rh_cancel(rank[0], requests[1]));
    signal_child(SIGKILL);
    for (int i = 0; i < 4; i++) {
        ends_with(i < 2 ? RH_CANCELLED : RH_PEER_LOST, rank[0], requests[i]);
        assert_int_equal(fds[i], -1);
    }
    poll_until(rank[0], rh_peer_status(rank[0], 1, NULL) != RH_OK);
    gives(RH_PEER_LOST, rh_socket_connect(rank[0], 1, &fds[0], NULL, &requests[0]));
    gives(RH_PEER_LOST, rh_socket_accept(rank[0], 1, &fds[0], NULL, &requests[0]));
}

static void wrong_arguments_are_refused(void **state)
{
    (void)state;
    start_job(2);
    int fd;
    rh_request *request;
    __typeof__(rh_socket_connect_abi) *calls[] = {rh_socket_connect_abi, rh_socket_accept_abi};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        gives(RH_INVALID, calls[i](RH_ABI, NULL, 1, &fd, NULL, &request));
        gives(RH_INVALID, calls[i](RH_ABI, rank[0], 0, &fd, NULL, &request));
        gives(RH_INVALID, calls[i](RH_ABI, rank[0], 2, &fd, NULL, &request));
        gives(RH_INVALID, calls[i](RH_ABI, rank[0], 1, NULL, NULL, &request));
        gives(RH_INVALID, calls[i](RH_ABI, rank[0], 1, &fd, NULL, NULL));
    }
    gives(RH_INVALID, rh_rail_wanted(rank[0], NULL, &request));
    gives(RH_INVALID, rh_rail_add(rank[0], 1, -1));
    assert_true(was_logged("rh_rail_add: this context finds its own rails"));
}

static void waiting_for_a_socket_ends_with_a_goodbye_on_a_rail(void **state)
{
    (void)state;
    start_job(2);
    exchange(0, 1);
    int fd;
    rh_request *request;
    ok(rh_socket_accept(rank[0], 1, &fd, NULL, &request));
    ok(leave(1, PATIENCE, NULL));
    ends_with(RH_PEER_LEFT, rank[0], request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(accept_takes_the_oldest_socket_from_its_peer_and_no_rail_is_made),
        job_test(both_sides_connect_several_at_once_and_the_sockets_outlive_the_job),
        job_test(full_backlog_holds_up_a_caller_but_not_an_awaited_one),
        job_test(waiting_for_a_socket_ends_with_a_cancel_or_with_the_peer),
        job_test(wrong_arguments_are_refused),
        job_test(waiting_for_a_socket_ends_with_a_goodbye_on_a_rail),
    };
    return run_on_first_link(tests);
}
