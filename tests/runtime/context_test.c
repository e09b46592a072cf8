/* Joining, publication, and looking inside. */
#include "job.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

static void contexts_know_who_they_are(void **state)
{
    (void)state;
    start_job(2);
    assert_true(rh_rank(rank[1]) == 1 && rh_size(rank[1]) == 2);
    assert_string_equal(rh_name(rank[1]), "test.1");
    assert_says(rh_uri(rank[1]), "test.1@tcp://127.0.0.1:");
    assert_string_equal(rh_version(), RH_VERSION);
}

static void process_without_a_job_is_rank_0_of_1(void **state)
{
    (void)state;
    ok(rh_init(&(rh_options){.flags = RH_NO_ENVIRONMENT | RH_NO_LAUNCHER}, &rank[0], NULL));
    assert_true(rh_rank(rank[0]) == 0 && rh_size(rank[0]) == 1);
    exchange(0, 0);
    ok(rh_fence(rank[0], PATIENCE, NULL));
    ok(leave(0, PATIENCE, NULL));
}

static void operations_are_queued_until_the_job_has_joined(void **state)
{
    (void)state;
    rh_request *joined;
    rh_request *received;
    char word[6];
    open_rank(0, 2, NULL);
    open_rank(1, 2, NULL);
    ok(rh_send(rank[0], 1, TAG, "early", sizeof word, NULL));
    ok(rh_recv(rank[1], 0, TAG, RH_EXACT_TAG, word, sizeof word, &received));
    ok(rh_join(rank[0], rh_uri(rank[0]), &joined));
    stays_pending(rank[0], joined);
    ok(rh_join(rank[1], rh_uri(rank[0]), NULL));
    completes(rank[0], joined);
    completes(rank[1], received);
    assert_string_equal(word, "early");
}

static void failed_join_fails_what_was_queued(void **state)
{
    (void)state;
    rh_request *joined;
    rh_request *received;
    open_rank(0, 2, (const char *[]){"timeouts.start=20ms", NULL});
    ok(rh_recv(rank[0], 1, TAG, RH_EXACT_TAG, NULL, 0, &received));
    ok(rh_join(rank[0], rh_uri(rank[0]), &joined));
    assert_says(ends_with(RH_PEER_UNREACHABLE, rank[0], joined).message, "rank 1");
    ends_with(RH_PEER_UNREACHABLE, rank[0], received);
}

static void finalize_reports_a_failed_join_that_had_no_request(void **state)
{
    (void)state;
    rh_error why;
    open_rank(0, 2, (const char *[]){"timeouts.start=20ms", NULL});
    ok(rh_join(rank[0], rh_uri(rank[0]), NULL));
    poll_until(rank[0],
               rh_peer_status(rank[0], 1, NULL) != RH_OK && rh_fence(rank[0], 0, NULL) != RH_TIMEOUT);
    gives(RH_PEER_UNREACHABLE, leave(0, PATIENCE, &why));
    assert_says(why.message, "rank 1");
}

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void finalize_leaves_no_descriptor(void **state)
{
    (void)state;
    int before = count_entries("/proc/self/fd");
    start_job(3);
    exchange(1, 2);
    assert_true(rh_descriptor(rank[1]) >= 0);
    for (int number = 0; number < 3; number++)
        ok(leave(number, PATIENCE, NULL));
    assert_int_equal(count_entries("/proc/self/fd"), before);
}

static void lookup_waits_for_a_value_and_tells_its_length(void **state)
{
    (void)state;
    start_job(2);
    char value[8] = "";
    rh_result result;
    gives(RH_TIMEOUT, rh_lookup(rank[0], 1, "colour", value, sizeof value, 1, &result));
    assert_says(result.message, "has not published \"colour\"");
    ok(rh_publish(rank[1], "colour", "green", 6));
    gives(RH_TRUNCATED, rh_lookup(rank[0], 1, "colour", value, 2, PATIENCE, &result));
    assert_int_equal(result.length, 6);
    assert_string_equal(value, "gr");
    ok(rh_lookup(rank[0], 1, "colour", value, sizeof value, PATIENCE, &result));
    assert_string_equal(value, "green");
}

static void fence_that_timed_out_goes_on_with_the_next_call(void **state)
{
    (void)state;
    start_job(2);
    rh_error why;
    for (int fences = 0; fences < 3; fences++) {
        gives(RH_TIMEOUT, rh_fence(rank[0], 1, &why));
        gives(RH_TIMEOUT, rh_fence(rank[0], 1, &why));
        assert_says(why.message, "rank 1");
        ok(rh_fence(rank[1], PATIENCE, NULL));
        ok(rh_fence(rank[0], PATIENCE, NULL));
    }
}

static void fence_often(int number)
{
    for (int fences = 0; fences < 10; fences++)
        must(rh_fence(rank[number % 2], PATIENCE, NULL) == RH_OK);
}

static void threads_take_turns_at_the_fence(void **state)
{
    (void)state;
    start_job(2);
    run_threads(6, fence_often);
}

static void use_every_kind(void)
{
    uint8_t *memory = zeros(EAGER);
    rh_key key = offer(rank[1], memory, EAGER, RH_READ | RH_WRITE);
    exchange(0, 1);
    ok(rh_send(rank[0], 1, TAG, zeros(COPIED), COPIED, NULL));
    ok(rh_put(rank[0], 1, key, 8, zeros(EAGER), EAGER - 8, NULL));
    ok(rh_get(rank[0], 1, key, 0, zeros(4), 4, NULL));
    ok(rh_atomic(rank[0], 1, key, 4, &(rh_update){.kind = RH_ADD, .width = 4}, NULL, NULL));
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
}

static void counters_add_up_by_peer_and_by_interface(void **state)
{
    (void)state;
    start_job(3);
    use_every_kind();
    rh_counters sent = counters_of(rank[0], 1);
    rh_counters got = counters_of(rank[1], 0);
    assert_true(sent.messages_sent == 2 && sent.puts == 1 && sent.gets == 1 && sent.atomics == 1);
    assert_true(sent.rails == 1 && sent.rails_opened == 1 && !sent.rails_failed && !sent.frames_resent);
    assert_true(sent.bytes_sent > EAGER && sent.writes && got.bytes_received > EAGER && got.reads);
    assert_true(got.messages_received == 2 && got.bytes_held >= COPIED);
    assert_true(is_zero((rh_counters[]){counters_of(rank[0], 2)}, sizeof(rh_counters)));

    exchange(0, 2);
    rh_counters all = counters_of(rank[0], RH_ALL_PEERS);
    assert_true(all.messages_sent == 3 && all.rails == 2 && !all.strays);
    char name[RH_INTERFACE_MAX];
    rh_counters interface;
    ok(rh_interface_counters(rank[0], 0, name, &interface));
    assert_string_equal(name, strcmp(link_name(), "tcp") ? link_name() : "lo");
    assert_true(interface.rails == 2 && interface.bytes_sent >= all.bytes_sent);
    gives(RH_NOT_FOUND, rh_interface_counters(rank[0], 1, name, &interface));

    ok(rh_peer_abort(rank[0], 1));
    assert_true(counters_of(rank[0], 1).bytes_sent >= sent.bytes_sent && !counters_of(rank[0], 1).rails);
}

static void dump_describes_an_endpoint_and_its_rail(void **state)
{
    (void)state;
    start_job(3, "tcp.send_buffer=100000");
    use_every_kind();
    char *text;
    ok(rh_send(rank[0], 1, TAG, zeros(LARGE), LARGE, NULL));
    ok(rh_dump(rank[0], RH_ALL_PEERS, &text));
    const char *const parts[] = {"peer 1 (test.1",
                                 "connected",
                                 "1 rails opened",
                                 "1 sends ahead",
                                 "round trip",
                                 "bandwidth",
                                 "waits for a matching receive",
                                 link_name()};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_says(text, parts[i]);
    if (!strcmp(link_name(), "tcp")) {
        assert_says(text, "-> 127.0.0.1:");
        assert_says(text, "send buffer 200000");
    }
    free(text);
    ok(rh_dump(rank[0], 2, &text));
    assert_says(text, "has not been used");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(contexts_know_who_they_are),
        job_test(process_without_a_job_is_rank_0_of_1),
        job_test(operations_are_queued_until_the_job_has_joined),
        job_test(failed_join_fails_what_was_queued),
        job_test(finalize_reports_a_failed_join_that_had_no_request),
        job_test(finalize_leaves_no_descriptor),
        job_test(lookup_waits_for_a_value_and_tells_its_length),
        job_test(fence_that_timed_out_goes_on_with_the_next_call),
        job_test(threads_take_turns_at_the_fence),
        job_test(counters_add_up_by_peer_and_by_interface),
        job_test(dump_describes_an_endpoint_and_its_rail),
    };
    return run_on_every_link(tests);
}
