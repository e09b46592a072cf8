#include "fixture.h"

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
    gives(RH_INVALID, rh_control_recv(rh, 0, TAG, RH_EXACT_TAG, &nothing, NULL, NULL));
    gives(RH_INVALID, rh_control_send(rh, RH_ANY_PEER, TAG, &nothing, NULL, NULL));
    gives(RH_INVALID, rh_peer_add(rh, NULL, NULL, &request));
    gives(RH_INVALID, rh_peer_remove(rh, 1));
    gives(RH_INVALID, rh_peer_list(rh, RH_ALL_PEERS, NULL, NULL));
    assert_null(request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        service_test(a_watch_begins_before_the_value_and_follows_it),
        service_test(a_fence_brings_every_value_and_a_watch_gets_past_it),
        service_test(a_cancelled_or_aborted_watch_gives_its_buffer_back),
        service_test(wrong_arguments_start_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
