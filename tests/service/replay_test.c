/* What somebody on the wire can do with a handshake. The test stands between two contexts of its own, records
 * what they say, and says it again. A test takes its level as its state. */
#include "fixture.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEY "key=the key of this test"

enum { DIALLER, CALLEE };

struct tape {
    uint8_t bytes[16384];
    size_t length;
};

static int listener;
static char false_uri[64]; /* the store's name, with the listener's address */

static struct sockaddr_in loopback(long port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static int start_listening(void **state)
{
    (void)state;
    struct sockaddr_in address = loopback(0);
    struct sockaddr *any = (struct sockaddr *)&address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_false(bind(listener, any, sizeof address) || listen(listener, 8) ||
                 getsockname(listener, any, &(socklen_t){sizeof address}));
    snprintf(false_uri, sizeof false_uri, "store.0@tcp://127.0.0.1:%d", ntohs(address.sin_port));
    return 0;
}

static int finish(void **state)
{
    close(listener);
    return end_contexts(state);
}

static int call(rh_context *rh)
{
    struct sockaddr_in address = loopback(strtol(strrchr(rh_uri(rh), ':') + 1, NULL, 10));
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static int take_call(void)
{
    assert_int_equal(poll(&(struct pollfd){listener, POLLIN, 0}, 1, PATIENCE), 1);
    return accept(listener, NULL, NULL);
}

/* False at the end of the stream. `to` may be -1. */
static bool pass_on(int from, int to, struct tape *tape)
{
    assert_int_equal(poll(&(struct pollfd){from, POLLIN, 0}, 1, PATIENCE), 1);
    uint8_t *bytes = tape->bytes + tape->length;
    ssize_t length = read(from, bytes, sizeof tape->bytes - tape->length);
    if (length <= 0)
        return false;
    tape->length += (size_t)length;
    send(to, bytes, (size_t)length, MSG_NOSIGNAL);
    return true;
}

/* Relays the dialler's call to `callee` until its request has ended, and gives the status. */
static rh_status relay(rh_context *dialler, rh_request *request, rh_context *callee, struct tape tapes[2])
{
    struct pollfd ends[] = {{take_call(), POLLIN, 0}, {call(callee), POLLIN, 0}};
    rh_status status;
    for (int turn = 0; (status = rh_test(dialler, request, NULL)) == RH_TIMEOUT; turn++) {
        assert_true(turn < PATIENCE);
        poll(ends, 2, 1);
        for (int end = DIALLER; end <= CALLEE; end++)
            if (ends[end].revents && !pass_on(ends[end].fd, ends[1 - end].fd, &tapes[end]))
                ends[end].events = 0;
    }
    close(ends[DIALLER].fd);
    close(ends[CALLEE].fd);
    return status;
}

/* Gives the store, which has forgotten the client again. */
static rh_context *record(const char *level, struct tape tapes[2])
{
    rh_context *store = process("job=store", KEY, level);
    rh_context *client = process("job=client", KEY, level);
    ok(relay(client, start_add(client, false_uri), store, tapes));
    leave(client);
    await_event(store, RH_EVENT_PEER_GONE);
    close(listener);
    start_listening(NULL);
    return store;
}

static void hear_out(int fd, int echo_to)
{
    struct tape answer = {0};
    while (pass_on(fd, echo_to, &answer))
        continue;
    close(fd);
}

static void play(int fd, const struct tape *tape)
{
    send(fd, tape->bytes, tape->length, MSG_NOSIGNAL);
    hear_out(fd, -1);
}

static void assert_knows_nobody(rh_context *rh)
{
    for (rh_event event; rh_event_read(rh, 0, &event) == RH_OK;)
        assert_int_not_equal(event.kind, RH_EVENT_PEER_MET);
}

static uint64_t strays(rh_context *rh)
{
    rh_counters counters;
    ok(rh_peer_counters(rh, RH_ALL_PEERS, &counters));
    return counters.strays;
}

static void a_recorded_dialler_is_refused(void **state)
{
    struct tape tapes[2] = {0};
    rh_context *store = record(*state, tapes);
    uint64_t before = strays(store);
    play(call(store), &tapes[DIALLER]);
    assert_int_equal(strays(store), before + 1);
    assert_knows_nobody(store);
}

static void a_recorded_callee_is_not_believed(void **state)
{
    struct tape tapes[2] = {0};
    record(*state, tapes);
    rh_context *client = process("job=client", KEY, *state);
    rh_request *request = start_add(client, false_uri);
    play(take_call(), &tapes[CALLEE]);
    assert_int_not_equal(rh_test(client, request, NULL), RH_OK);
    assert_knows_nobody(client);
}

static void a_callee_refuses_its_own_words(void **state)
{
    struct tape tapes[2] = {0};
    rh_context *store = record(*state, tapes);
    uint64_t before = strays(store);
    play(call(store), &tapes[CALLEE]);
    assert_int_equal(strays(store), before + 1);
    assert_knows_nobody(store);
}

static void a_dialler_does_not_believe_its_echo(void **state)
{
    rh_context *client = process("job=client", KEY, *state);
    rh_request *request = start_add(client, false_uri);
    int fd = take_call();
    hear_out(fd, fd);
    assert_int_not_equal(rh_test(client, request, NULL), RH_OK);
    assert_knows_nobody(client);
}

static void a_call_that_is_turned_back_to_its_dialler_is_refused(void **state)
{
    struct tape tapes[2] = {0};
    rh_context *client = process("job=client", KEY, *state);
    gives(RH_DENIED, relay(client, start_add(client, false_uri), client, tapes));
    assert_knows_nobody(client);
}

static void only_encryption_hides_who_calls(void **state)
{
    struct tape tapes[2] = {0};
    record(*state, tapes);
    bool named = memmem(tapes[DIALLER].bytes, tapes[DIALLER].length, "client", strlen("client"));
    assert_int_equal(named, !strcmp(*state, "security=auth"));
}

int main(void)
{
    struct CMUnitTest tests[] = {
        at_both_levels(a_recorded_dialler_is_refused),
        at_both_levels(a_recorded_callee_is_not_believed),
        at_both_levels(a_callee_refuses_its_own_words),
        at_both_levels(a_dialler_does_not_believe_its_echo),
        at_both_levels(a_call_that_is_turned_back_to_its_dialler_is_refused),
        at_both_levels(only_encryption_hides_who_calls),
    };
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        tests[i].setup_func = start_listening;
        tests[i].teardown_func = finish;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
