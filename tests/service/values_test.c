#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static rh_context *rank[4];

static void a_watch_begins_before_the_value_and_follows_it(void **state)
{
    (void)state;
    start_job(rank, 4);
    char value[64];
    rh_result result;
    rh_request *watch = start_watch(rank[3], 2, "load", 0, value);
    gives(RH_TIMEOUT, rh_wait(rank[3], watch, A_WHILE, &result));
    assert_says(result.message, "has not published \"load\"");
    publish(rank[2], "load", "low");
    result = completes(rank[3], watch);
    assert_string_equal(value, "low");

    watch = start_watch(rank[3], 2, "load", result.tag, value);
    gives(RH_TIMEOUT, rh_wait(rank[3], watch, A_WHILE, NULL));
    publish(rank[2], "load", "high");
    result = completes(rank[3], watch);
    assert_string_equal(value, "high");

    ok(rh_withdraw(rank[2], "load"));
    gives(RH_NOT_FOUND, rh_withdraw(rank[2], "load"));
    result = ends_with(RH_NOT_FOUND, rank[3], start_watch(rank[3], 2, "load", result.tag, value));
    watch = start_watch(rank[3], 2, "load", result.tag, value);
    leave(rank[2]);
    ends_with(RH_PEER_LEFT, rank[3], watch);
}

static void a_fence_brings_every_value_and_a_watch_gets_past_it(void **state)
{
    (void)state;
    start_job(rank, 4);
    for (int owner = 0; owner < 4; owner++)
        publish(rank[owner], "name", rh_name(rank[owner]));
    fence_all(rank, 4);
    leave(rank[3]);
    char value[64];
    rh_result result;
    ok(rh_lookup(rank[2], 3, "name", value, sizeof value, 0, &result));
    assert_string_equal(value, "train.3");

    ok(rh_withdraw(rank[1], "name"));
    result = finds_value(rank[2], 1, "name", "train.1");
    ends_with(RH_NOT_FOUND, rank[2], start_watch(rank[2], 1, "name", result.tag, value));
    gives(RH_TIMEOUT, rh_lookup(rank[2], 1, "name", value, sizeof value, A_WHILE, NULL));
}

static void a_cancelled_or_aborted_watch_gives_its_buffer_back(void **state)
{
    (void)state;
    start_job(rank, 2);
    char value[64] = "untouched";
    rh_request *watch = start_watch(rank[0], 1, "late", 0, value);
    ok(rh_cancel(rank[0], watch));
    gives(RH_CANCELLED, rh_test(rank[0], watch, NULL));
    publish(rank[1], "late", "here");
    finds_value(rank[0], 1, "late", "here");
    assert_string_equal(value, "untouched");

    watch = start_watch(rank[0], 1, "never", 0, value);
    ok(rh_peer_abort(rank[0], 1));
    gives(RH_PEER_ABORTED, rh_test(rank[0], watch, NULL));
}

static char server_setting[256];

static rh_context *start_server(void)
{
    rh_context *server = process("job=railhead");
    snprintf(server_setting, sizeof server_setting, "server=%s", rh_uri(server));
    return server;
}

static void finds_by_polling(rh_context *rh, rh_peer peer, const char *name, const char *text)
{
    char value[64];
    time_t deadline = time(NULL) + PATIENCE / 1000;
    rh_status status;
    while ((status = rh_lookup(rh, peer, name, value, sizeof value, 0, NULL)) == RH_TIMEOUT) {
        assert_true(time(NULL) < deadline);
        ok(rh_poll(rh, PATIENCE));
    }
    ok(status);
    assert_string_equal(value, text);
}

static void a_lookup_with_no_time_to_wait_finds_the_value_when_asked_again(void **state)
{
    (void)state;
    start_job(rank, 2);
    start_server();
    rh_context *member = process("job=member", server_setting);
    for (int round = 0; round < 20; round++) {
        char text[16];
        snprintf(text, sizeof text, "%d", round);
        publish(rank[1], "round", text);
        finds_by_polling(rank[1], 1, "round", text);
        finds_by_polling(rank[0], 1, "round", text);
        publish(member, "round", text);
        finds_by_polling(member, RH_ANY_PEER, "round", text);
    }
}

static void a_poll_between_two_lookups_sleeps_until_the_value_has_come(void **state)
{
    (void)state;
    start_job(rank, 2);
    ok(rh_poll(rank[0], 0));
    gives(RH_TIMEOUT, rh_lookup(rank[0], 1, "late", NULL, 0, 0, NULL));
    gives(RH_TIMEOUT, rh_poll(rank[0], A_WHILE));
    ok(rh_publish(rank[1], "late", NULL, 0));
    ok(rh_poll(rank[0], PATIENCE));
    ok(rh_lookup(rank[0], 1, "late", NULL, 0, 0, NULL));
}

static const char large[64 << 10];

static rh_request *start_publish(rh_context *rh, const char *name, const void *value, size_t length)
{
    rh_request *request;
    ok(rh_publish_with(rh, name, value, length, NULL, &request));
    return request;
}

static void fill_server(void)
{
    rh_status status = RH_OK;
    for (int count = 0; status == RH_OK;) {
        rh_context *filler = process(server_setting, "server_keeps=true");
        for (int last = count + 240; count < last; count++) {
            char name[16];
            snprintf(name, sizeof name, "%d", count);
            ok(rh_publish(filler, name, large, sizeof large));
        }
        status = finalize(filler, NULL);
    }
    gives(RH_LIMIT, status);
}

static void a_value_that_the_server_cannot_keep_is_an_error_to_its_publisher(void **state)
{
    (void)state;
    start_server();
    rh_context *members[] = {process("job=passing", server_setting),
                             process("job=lasting", server_setting, "server_keeps=true")};
    for (int i = 0; i < 2; i++)
        completes(members[i], start_publish(members[i], i ? "kept" : "own", "old", 4));
    fill_server();
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "kept" : "own";
        rh_request *request = start_publish(members[i], name, large, sizeof large);
        assert_says(ends_with(RH_LIMIT, members[i], request).message, "serve.capacity");
        finds_value(members[i], RH_ANY_PEER, name, "old");
        ok(rh_withdraw_with(members[i], name, NULL, &request));
        completes(members[i], request);

        ok(rh_publish(members[i], "unawaited", large, sizeof large));
        finds_value(members[i], RH_ANY_PEER, rh_name(members[i]), rh_uri(members[i]));
        rh_error why;
        gives(RH_LIMIT, finalize(members[i], &why));
        assert_says(why.message, "did not keep \"unawaited\"");
    }
}

static void a_change_completes_at_once_without_a_server_and_waits_for_one_that_is_away(void **state)
{
    (void)state;
    rh_context *alone = process("job=alone");
    ok(rh_test(alone, start_publish(alone, "colour", "red", 4), NULL));
    rh_request *request;
    gives(RH_NOT_FOUND, rh_withdraw_with(alone, "shape", NULL, &request));
    gives(RH_INVALID, rh_publish_with(alone, "colour", "red", 4, NULL, NULL));
    gives(RH_INVALID, rh_publish_with(alone, NULL, "red", 4, NULL, &request));

    leave(start_server());
    rh_context *member = process("job=member", server_setting);
    rh_result result;
    gives(RH_TIMEOUT, rh_wait(member, start_publish(member, "colour", "red", 4), A_WHILE, &result));
    assert_says(result.message, "the server has not answered for \"colour\"");
}

static uint64_t change_if(rh_context *rh, uint64_t expected, const char *text, rh_status outcome)
{
    rh_request *request;
    ok(text ? rh_publish_if(rh, "lock", expected, text, strlen(text) + 1, NULL, &request)
            : rh_withdraw_if(rh, "lock", expected, NULL, &request));
    return ends_with(outcome, rh, request).tag;
}

static void a_conditional_change_needs_the_current_version(void **state)
{
    (void)state;
    start_server();
    rh_context *one = process("job=one", server_setting);
    rh_context *other = process("job=other", server_setting);
    uint64_t version = change_if(one, 0, "one", RH_OK);
    assert_int_equal(change_if(other, 0, "other", RH_CONFLICT), version);
    gives(RH_NOT_FOUND, rh_withdraw(other, "lock"));
    assert_int_equal(finds_value(other, RH_ANY_PEER, "lock", "one").tag, version);
    version = change_if(other, version, "other", RH_OK);
    change_if(other, version, NULL, RH_OK);
    assert_int_equal(change_if(one, version, NULL, RH_CONFLICT), 0);

    version = completes(one, start_publish(one, "lock", "plain", 6)).tag;
    change_if(other, version, NULL, RH_REFUSED);
    rh_request *request;
    gives(RH_BAD_CONFIG, rh_publish_if(process("job=alone"), "lock", 0, "", 0, NULL, &request));
}

static rh_listing *next_listing(rh_context *rh, rh_follower *follower)
{
    rh_listing *listing;
    rh_request *request;
    ok(rh_follower_next(rh, follower, &listing, NULL, &request));
    completes(rh, request);
    return listing;
}

static void a_follower_loses_nothing_to_a_cancellation(void **state)
{
    (void)state;
    start_server();
    rh_context *worker = process("job=worker", server_setting);
    rh_context *router = process("job=router", server_setting);
    rh_follower *follower;
    ok(rh_follower_create(router, "worker", &follower));
    rh_listing *listing = next_listing(router, follower);
    assert_true(listing->whole && listing->count == 1);
    assert_string_equal(listing->entries[0].value, rh_uri(worker));
    free(listing);

    rh_request *request;
    rh_listing *unused;
    ok(rh_follower_next(router, follower, &listing, NULL, &request));
    gives(RH_BUSY, rh_follower_next(router, follower, &unused, NULL, &(rh_request *){NULL}));
    ok(rh_cancel(router, request));
    ends_with(RH_CANCELLED, router, request);
    assert_null(listing);
    leave(worker);
    listing = next_listing(router, follower);
    assert_true(!listing->whole && listing->count == 1 && !listing->entries[0].version);
    free(listing);

    ok(rh_follower_next(router, follower, &listing, NULL, &request));
    ok(rh_follower_destroy(router, follower));
    ends_with(RH_CANCELLED, router, request);
    gives(RH_INVALID, rh_follower_next(router, follower, &listing, NULL, &request));
    gives(RH_INVALID, rh_follower_destroy(router, follower));

    ok(rh_list(router, "", &listing, NULL, &request));
    completes(router, request);
    assert_true(listing->whole && listing->count == 1);
    assert_string_equal(listing->entries[0].name, "router.0");
    free(listing);
}

static void wrong_arguments_start_nothing(void **state)
{
    (void)state;
    rh_context *rh = process("job=alone");
    rh_layout nothing = rh_buffer(NULL, 0);
    rh_request *request;
    gives(RH_INVALID, rh_watch(rh, 0, "", 0, &nothing, NULL, &request));
    gives(RH_INVALID, rh_watch(rh, 1, "name", 0, &nothing, NULL, &request));
    gives(RH_INVALID, rh_watch(rh, 0, "name", 0, NULL, NULL, &request));
    gives(RH_INVALID, rh_watch(rh, 0, "name", 0, &nothing, NULL, NULL));
    gives(RH_INVALID, rh_withdraw(rh, NULL));
    gives(RH_INVALID, rh_list(rh, NULL, &(rh_listing *){NULL}, NULL, &request));
    gives(RH_INVALID, rh_list(rh, "", NULL, NULL, &request));
    gives(RH_INVALID, rh_follower_create(rh, "", NULL));
    gives(RH_INVALID, rh_control_recv(rh, 0, TAG, RH_EXACT_TAG, &nothing, NULL, NULL));
    gives(RH_INVALID, rh_control_send(rh, RH_ANY_PEER, TAG, &nothing, NULL, NULL));
    gives(RH_INVALID, rh_peer_add(rh, NULL, NULL, &request));
    gives(RH_INVALID, rh_peer_remove(rh, 1));
    gives(RH_INVALID, rh_peer_list(rh, RH_ALL_PEERS, NULL, NULL));
    assert_null(request);
}

/* The child is forked before there is any thread, and is told of the server through a pipe. */
static void exit_without_finalize_delivers_a_kept_value(void **state)
{
    (void)state;
    int ends[2];
    assert_return_code(pipe(ends), 0);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        if (read(ends[0], server_setting, sizeof server_setting) <= 0)
            _exit(EXIT_FAILURE);
        publish(process("job=brief", server_setting, "server_keeps=true"), "colour", "red");
        exit(EXIT_SUCCESS);
    }
    start_server();
    assert_int_equal(write(ends[1], server_setting, sizeof server_setting), sizeof server_setting);
    close(ends[0]);
    close(ends[1]);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    finds_value(process("job=reader", server_setting), RH_ANY_PEER, "colour", "red");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        service_test(a_watch_begins_before_the_value_and_follows_it),
        service_test(a_fence_brings_every_value_and_a_watch_gets_past_it),
        service_test(a_cancelled_or_aborted_watch_gives_its_buffer_back),
        service_test(a_lookup_with_no_time_to_wait_finds_the_value_when_asked_again),
        service_test(a_poll_between_two_lookups_sleeps_until_the_value_has_come),
        service_test(a_value_that_the_server_cannot_keep_is_an_error_to_its_publisher),
        service_test(a_change_completes_at_once_without_a_server_and_waits_for_one_that_is_away),
        service_test(a_conditional_change_needs_the_current_version),
        service_test(a_follower_loses_nothing_to_a_cancellation),
        service_test(wrong_arguments_start_nothing),
        service_test(exit_without_finalize_delivers_a_kept_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
