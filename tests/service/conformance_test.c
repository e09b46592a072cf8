/* What every control transport must do, seen through the public API.
 *
 *   service_conformance_test [SETTINGS [SETTINGS]]
 *
 * Each argument is a list such as "control=ud ud.device=rxe1". Processes take the two in turn, so that their
 * traffic can be made to cross a wire. The scripts in tests/field run it on each transport, with and without
 * loss. */
#include "fixture.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 5, URI_MAX = 1024 };

static rh_context *rank[SIZE];

static unsigned char *pattern(size_t length)
{
    unsigned char *bytes = malloc(length);
    for (size_t i = 0; i < length; i++)
        bytes[i] = (unsigned char)(i ^ i >> 8 ^ i >> 16);
    return bytes;
}

static void messages_from_0_bytes_to_16_mib_arrive_once_and_in_order(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 200, 900, 950, 1000, 1150, 1200, 4096, 70000, RH_CONTROL_MAX, 0, 5};
    enum { COUNT = sizeof sizes / sizeof *sizes };
    start_job(rank, 2);
    unsigned char *sent = pattern(RH_CONTROL_MAX + COUNT);
    unsigned char *got = malloc(RH_CONTROL_MAX);
    for (size_t i = 0; i < COUNT; i++) {
        rh_layout data = rh_buffer(sent + i, sizes[i]);
        ok(rh_control_send(rank[1], 0, TAG, &data, NULL, NULL));
    }
    for (size_t i = 0; i < COUNT; i++) {
        rh_request *request = start_recv(rank[0], 1, TAG, got, RH_CONTROL_MAX);
        rh_result result;
        ok(rh_wait(rank[0], request, 10 * PATIENCE, &result));
        assert_true(result.length == sizes[i] && !memcmp(got, sent + i, sizes[i]));
    }
    completes(rank[1], start_send(rank[1], 0, TAG, "nothing came twice"));
    gets_control(rank[0], 1, TAG, "nothing came twice");
    free(sent);
    free(got);
}

static void messages_values_and_fences_cross_the_tree_and_data_takes_a_rail(void **state)
{
    (void)state;
    start_job(rank, SIZE);
    completes(rank[3], start_send(rank[3], 2, TAG, "by way of 1 and 0"));
    gets_control(rank[2], 3, TAG, "by way of 1 and 0");
    completes(rank[4], start_send(rank[4], RH_ALL_PEERS, TAG, "to all"));
    for (int other = 0; other < 4; other++)
        gets_control(rank[other], 4, TAG, "to all");

    enum { LENGTH = 60000 };
    unsigned char *value = pattern(LENGTH);
    static unsigned char found[LENGTH];
    ok(rh_publish(rank[4], "large", value, LENGTH));
    fence_all(rank, SIZE);
    ok(rh_lookup(rank[2], 4, "large", found, LENGTH, PATIENCE, NULL));
    assert_memory_equal(found, value, LENGTH);
    free(value);
    publish(rank[2], "late", "after the fence");
    finds_value(rank[3], 2, "late", "after the fence");
    assert_int_equal(pass_message(rank[3], 2, rank[2]), 3);

    leave(rank[1]);
    assert_int_equal(await_event(rank[2], RH_EVENT_PEER_GONE).status, RH_PEER_LEFT);
    rh_context *staying[] = {rank[0], rank[2], rank[3], rank[4]};
    for (int i = 0; i < 3; i++)
        gives(RH_TIMEOUT, rh_fence(staying[i], 0, NULL));
    for (int i = 4; i-- > 0;) {
        rh_error why;
        gives(RH_PEER_LEFT, rh_fence(staying[i], PATIENCE, &why));
        assert_says(why.message, "the fence ended without rank 1\n");
    }
    fence_all(staying, 4);
}

static rh_context *open_rank(int number)
{
    char text[32];
    snprintf(text, sizeof text, "rank=%d", number);
    return listening("job=train", "tree.radix=2", "size=5", "timeouts.peer=10m", text);
}

/* Rank 1, in a process of its own that ends with its parent at the latest. */
static void be_relay(int pipe)
{
    char root[URI_MAX];
    rh_request *request;
    if (read(pipe, root, sizeof root) > 0 && rh_join(open_rank(1), root, &request) == RH_OK)
        while (read(pipe, root, sizeof root) > 0)
            continue;
    _exit(1);
}

static void the_tree_heals_around_a_relay_that_is_killed(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t relay = fork();
    close(ends[!relay]);
    if (!relay)
        be_relay(ends[0]);

    static const int others[] = {0, 2, 3, 4};
    rh_request *joins[4];
    for (int i = 0; i < 4; i++) {
        rank[i] = open_rank(others[i]);
        ok(rh_join(rank[i], rh_uri(rank[0]), &joins[i]));
    }
    assert_true(write(ends[1], rh_uri(rank[0]), strlen(rh_uri(rank[0])) + 1) > 0);
    for (int i = 0; i < 4; i++)
        completes(rank[i], joins[i]);

    kill(relay, SIGKILL);
    waitpid(relay, NULL, 0);
    close(ends[1]);
    completes(rank[2], start_send(rank[2], 2, TAG, "around"));
    gets_control(rank[1], 3, TAG, "around");
    for (int i = 0; i < 4; i++) {
        rh_event gone = await_event(rank[i], RH_EVENT_PEER_GONE);
        assert_true(gone.peer == 1 && gone.status == RH_PEER_LOST);
    }
}

static void meet_by_uri(const char *security)
{
    rh_context *client = process("job=client", "key=the same sixteen", security);
    for (int start = 0; start < 2; start++) {
        rh_context *store = process("job=store", "key=the same sixteen", security);
        rh_peer server = add(client, rh_uri(store));
        rh_peer caller = await_event(store, RH_EVENT_PEER_MET).peer;
        completes(store, start_send(store, caller, TAG, "learned from the call"));
        gets_control(client, server, TAG, "learned from the call");
        assert_int_equal(pass_message(client, server, store), caller);
        leave(store);
        assert_int_equal(await_event(client, RH_EVENT_PEER_GONE).status, RH_PEER_LEFT);
    }
    rh_context *locked = process("job=locked", "key=some other sixteen", security);
    assert_says(ends_with(RH_DENIED, client, start_add(client, rh_uri(locked))).message, "has another key");
}

static void peers_meet_by_uri_leave_and_come_back_at_another(void **state)
{
    (void)state;
    meet_by_uri("security=auth");
}

static void they_do_so_encrypted_too(void **state)
{
    (void)state;
    meet_by_uri("security=encrypt");
}

int main(int count, char **arguments)
{
    if (count > 1)
        alternate_settings(arguments[1], arguments[count > 2 ? 2 : 1]);
    const struct CMUnitTest tests[] = {
        service_test(messages_from_0_bytes_to_16_mib_arrive_once_and_in_order),
        service_test(messages_values_and_fences_cross_the_tree_and_data_takes_a_rail),
        service_test(the_tree_heals_around_a_relay_that_is_killed),
        service_test(peers_meet_by_uri_leave_and_come_back_at_another),
        service_test(they_do_so_encrypted_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
