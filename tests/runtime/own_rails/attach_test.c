/* The data plane alone. */
#include "job.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void open_alone(int number, const char *setting)
{
    char own[16];
    snprintf(own, sizeof own, "rank=%d", number);
    const rh_options options = {
        .flags = RH_OWN_RAILS | RH_NO_ENVIRONMENT,
        .settings = (const char *[]){own, "size=3", "log.level=off", setting, NULL},
    };
    ok(rh_init(&options, &rank[number], NULL));
}

static void unix_pair(int ends[2])
{
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
}

static void tcp_pair(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *any = (struct sockaddr *)&address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    must(!bind(listener, any, sizeof address) && !listen(listener, 1));
    must(!getsockname(listener, any, &(socklen_t){sizeof address}) && !connect(ends[0], any, sizeof address));
    ends[1] = accept(listener, NULL, NULL);
    close(listener);
}

/* Returns a copy of one end, for cut(). */
static int wire(void (*make)(int ends[2]))
{
    int ends[2];
    make(ends);
    int copy = dup(ends[0]);
    must(rh_rail_add(rank[0], 1, ends[0]) == RH_OK && rh_rail_add(rank[1], 0, ends[1]) == RH_OK);
    return copy;
}

static void cut(int copy)
{
    shutdown(copy, SHUT_RDWR);
    close(copy);
}

static rh_peer next_wish(int number)
{
    rh_request *wanted;
    ok(rh_rail_wanted(rank[number], NULL, &wanted));
    return completes(rank[number], wanted).peer;
}

static void check_no_wish(int number)
{
    rh_request *wanted;
    rh_result result;
    ok(rh_rail_wanted(rank[number], NULL, &wanted));
    gives(RH_TIMEOUT, rh_wait(rank[number], wanted, A_WHILE, &result));
    assert_says(result.message, "no rail is wanted");
    ok(rh_cancel(rank[number], wanted));
}

static void first_use_asks_for_a_rail_unless_one_was_given(void **state)
{
    (void)state;
    open_alone(0, NULL);
    open_alone(1, NULL);
    close(wire(unix_pair));
    exchange(0, 1);
    exchange(0, 0);
    check_no_wish(0);
    ok(rh_send(rank[0], 2, TAG, NULL, 0, NULL));
    ok(rh_send(rank[0], 2, TAG, NULL, 0, NULL));
    assert_int_equal(next_wish(0), 2);
    check_no_wish(0);
}

static void transfers_survive_one_cut_after_another(void **state)
{
    (void)state;
    enum { CUTS = 6, SIZE = 2 * LARGE };
    open_alone(0, "data.fragment_size=64KiB");
    open_alone(1, "data.fragment_size=64KiB");
    uint8_t *data = pattern(SIZE, 1);
    uint8_t *buffer = zeros(SIZE);
    rh_key key = offer(rank[1], data, SIZE, RH_READ);
    int copy = wire(tcp_pair);
    for (int cuts = 0; cuts < CUTS; cuts++) {
        rh_request *request;
        exchange(0, 1);
        uint64_t before = counters_of(rank[0], 1).bytes_received;
        ok(rh_get(rank[0], 1, key, 0, memset(buffer, 0, SIZE), SIZE, &request));
        poll_until(rank[0], counters_of(rank[0], 1).bytes_received > before + EAGER);
        cut(copy);
        assert_true(next_wish(0) == 1 && next_wish(1) == 0);
        copy = wire(cuts % 2 ? tcp_pair : unix_pair);
        completes(rank[0], request);
        assert_true(!memcmp(buffer, data, SIZE));
    }
    close(copy);
    assert_int_equal(counters_of(rank[0], RH_ALL_PEERS).rails_failed, CUTS);
}

static void rail_is_asked_for_even_while_another_works(void **state)
{
    (void)state;
    open_alone(0, NULL);
    open_alone(1, NULL);
    int first = wire(tcp_pair);
    close(wire(unix_pair));
    poll_until(rank[0], counters_of(rank[0], 1).rails == 2 && counters_of(rank[1], 0).rails == 2);
    char *text;
    ok(rh_dump(rank[0], 1, &text));
    assert_says(text, "-> 127.0.0.1:");
    free(text);
    cut(first);
    exchange(0, 1);
    assert_int_equal(next_wish(1), 0);
}

static void peer_without_a_rail_for_the_timeout_is_unreachable(void **state)
{
    (void)state;
    open_alone(0, "timeouts.peer=20ms");
    rh_error why;
    int ends[2];
    ok(rh_send(rank[0], 1, TAG, NULL, 0, NULL));
    gives(RH_PEER_UNREACHABLE, rh_flush(rank[0], 1, PATIENCE, &why));
    assert_says(why.message, "no rail to rank 1 for 0.02 s");
    check_no_wish(0);
    unix_pair(ends);
    gives(RH_PEER_UNREACHABLE, rh_rail_add(rank[0], 1, ends[0]));
    assert_int_equal(read(ends[1], &(char){0}, 1), 0);
    close(ends[1]);
}

static void check_turned_down(const char *cause)
{
    rh_event event;
    ok(rh_event_read(rank[0], PATIENCE, &event));
    assert_int_equal(event.kind, RH_EVENT_RAIL_DOWN);
    assert_says(event.message, cause);
    assert_int_equal(next_wish(0), 1);
}

static void socket_that_leads_elsewhere_is_turned_down_and_asked_for_again(void **state)
{
    (void)state;
    open_alone(0, NULL);
    open_alone(2, NULL);
    int ends[2];
    unix_pair(ends);
    ok(rh_rail_add(rank[0], 1, ends[0]));
    ok(rh_rail_add(rank[2], 0, ends[1]));
    check_turned_down("another rank");

    unix_pair(ends);
    ok(rh_rail_add(rank[0], 1, ends[0]));
    assert_int_equal(write(ends[1], pattern(100, 1), 100), 100);
    check_turned_down("not a rail");
    close(ends[1]);

    leave(0, 0, NULL);
    open_alone(0, "timeouts.handshake=10ms");
    unix_pair(ends);
    ok(rh_rail_add(rank[0], 1, ends[0]));
    check_turned_down("not added within");
    close(ends[1]);
}

static void peer_that_was_started_anew_is_lost(void **state)
{
    (void)state;
    open_alone(0, NULL);
    open_alone(1, NULL);
    int copy = wire(unix_pair);
    exchange(0, 1);
    cut(copy);
    leave(1, 0, NULL);
    open_alone(1, NULL);
    close(wire(unix_pair));
    poll_until(rank[0], rh_peer_status(rank[0], 1, NULL) == RH_PEER_LOST);
}

static void rewire(rh_context *rh, const rh_result *result)
{
    bool last = result->status == RH_CANCELLED;
    if (!last) {
        int ends[2];
        unix_pair(ends);
        must(rh_rail_add(rh, 1, ends[0]) == RH_OK && rh_rail_add(rank[1], 0, ends[1]) == RH_OK);
    }
    must(rh_rail_wanted(rh, &(rh_op){.callback = rewire}, NULL) == (last ? RH_CANCELLED : RH_OK));
}

static void finalize_gets_the_rail_that_it_needs(void **state)
{
    (void)state;
    open_alone(0, NULL);
    open_alone(1, NULL);
    ok(rh_rail_wanted(rank[0], &(rh_op){.callback = rewire}, NULL));
    ok(rh_send(rank[0], 1, TAG, NULL, 0, NULL));
    ok(leave(0, PATIENCE, NULL));
    ok(rh_probe(rank[1], 0, TAG, RH_EXACT_TAG, PATIENCE, NULL, NULL));
    poll_until(rank[1], rh_peer_status(rank[1], 0, NULL) == RH_PEER_LEFT);
}

static void calls_that_need_the_control_plane_are_refused(void **state)
{
    (void)state;
    open_alone(0, NULL);
    rh_context *rh = rank[0];
    rh_layout nothing = rh_buffer(NULL, 0);
    rh_request *request;
    gives(RH_INVALID, rh_join(rh, NULL, &request));
    gives(RH_INVALID, rh_fence(rh, 0, NULL));
    gives(RH_INVALID, rh_publish(rh, "name", NULL, 0));
    gives(RH_INVALID, rh_withdraw(rh, "name"));
    gives(RH_INVALID, rh_lookup(rh, 1, "name", NULL, 0, 0, NULL));
    gives(RH_INVALID, rh_watch(rh, 1, "name", 0, &nothing, NULL, &request));
    gives(RH_INVALID, rh_control_send(rh, 1, TAG, &nothing, NULL, NULL));
    gives(RH_INVALID, rh_control_recv(rh, 1, TAG, 0, &nothing, NULL, &request));
    gives(RH_INVALID, rh_control_handler_set(rh, TAG, NULL, NULL));
    gives(RH_INVALID, rh_peer_add(rh, "127.0.0.1:1", NULL, &request));
    gives(RH_INVALID, rh_peer_list(rh, RH_ALL_PEERS, &(rh_peer_info *){0}, &(size_t){0}));
    gives(RH_INVALID, rh_socket_connect(rh, 1, &(int){0}, NULL, &request));
    gives(RH_INVALID, rh_socket_accept(rh, 1, &(int){0}, NULL, &request));
    ok(rh_peer_remove(rh, 1));
}

static void wrong_arguments_are_refused_and_the_descriptor_is_not_taken(void **state)
{
    (void)state;
    gives(RH_BAD_CONFIG, rh_init(&(rh_options){.flags = RH_OWN_RAILS | RH_NO_ENVIRONMENT}, &rank[0], NULL));
    open_alone(0, NULL);
    int ends[2];
    int datagrams = socket(AF_UNIX, SOCK_DGRAM, 0);
    unix_pair(ends);
    gives(RH_INVALID, rh_rail_add(NULL, 1, ends[0]));
    gives(RH_INVALID, rh_rail_add(rank[0], 0, ends[0]));
    gives(RH_INVALID, rh_rail_add(rank[0], 3, ends[0]));
    gives(RH_INVALID, rh_rail_add(rank[0], 1, -1));
    gives(RH_INVALID, rh_rail_add(rank[0], 1, datagrams));
    gives(RH_INVALID, rh_rail_wanted(NULL, NULL, &(rh_request *){0}));
    gives(RH_INVALID, rh_rail_wanted(rank[0], NULL, NULL));
    assert_true(!close(ends[0]) && !close(ends[1]) && !close(datagrams));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(first_use_asks_for_a_rail_unless_one_was_given),
        job_test(transfers_survive_one_cut_after_another),
        job_test(rail_is_asked_for_even_while_another_works),
        job_test(peer_without_a_rail_for_the_timeout_is_unreachable),
        job_test(socket_that_leads_elsewhere_is_turned_down_and_asked_for_again),
        job_test(peer_that_was_started_anew_is_lost),
        job_test(finalize_gets_the_rail_that_it_needs),
        job_test(calls_that_need_the_control_plane_are_refused),
        job_test(wrong_arguments_are_refused_and_the_descriptor_is_not_taken),
    };
    return run_on_first_link(tests);
}
