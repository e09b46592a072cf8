/* Keys and levels. A test takes its level as its state. */
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OLD "the old key of this test"
#define NEW "the new key of this test"

static const char *const key_setting = "key=" OLD;

static void set_keys(rh_context *rh, const char *keys)
{
    rh_error why;
    rh_job_keys_set(rh, keys, &why);
    assert_string_equal(why.message, "");
}

static uint64_t rails_failed(rh_context *rh)
{
    rh_counters counters;
    ok(rh_peer_counters(rh, RH_ALL_PEERS, &counters));
    return counters.rails_failed;
}

/* Changes one side's keys while messages of both planes are on their way. */
static void change_under_traffic(rh_context *from, rh_peer peer, rh_context *to, rh_context *changed,
                                 const char *keys)
{
    enum { COUNT = 16, LENGTH = 300000 };
    static char sent[COUNT][LENGTH];
    static char got[LENGTH];
    rh_request *requests[2 * COUNT];
    for (int i = 0; i < COUNT; i++) {
        memset(sent[i], 'a' + i, LENGTH - 1);
        ok(rh_send(from, peer, TAG, sent[i], LENGTH, &requests[i]));
        requests[COUNT + i] = start_send(from, peer, TAG, sent[i]);
    }
    for (int i = 0; i < COUNT; i++) {
        rh_request *request;
        ok(rh_recv(to, RH_ANY_PEER, TAG, RH_EXACT_TAG, got, LENGTH, &request));
        if (i == 2)
            set_keys(changed, keys);
        completes(to, request);
        assert_memory_equal(got, sent[i], LENGTH);
        completes(to, start_recv(to, RH_ANY_PEER, TAG, got, LENGTH));
        assert_memory_equal(got, sent[i], LENGTH);
    }
    ok(rh_wait_all(from, requests, (size_t)2 * COUNT, PATIENCE, NULL, NULL));
}

static void rotate(const char *level, const char *links)
{
    rh_context *store = process("job=store", key_setting, level, links);
    rh_context *client = process("job=client", key_setting, level, links);
    rh_peer peer = add(client, rh_uri(store));
    change_under_traffic(client, peer, store, client, NEW "\n" OLD);
    change_under_traffic(client, peer, store, store, NEW "\n" OLD);
    assert_int_equal(rails_failed(client) + rails_failed(store), 0);
    change_under_traffic(client, peer, store, store, NEW);
    assert_true(rails_failed(store) > 0);
    change_under_traffic(client, peer, store, client, NEW);

    rh_context *late = process("job=late", key_setting, level);
    assert_says(ends_with(RH_DENIED, late, start_add(late, rh_uri(store))).message, "has another key");
    set_keys(late, NEW);
    add(late, rh_uri(store));
}

static void keys_rotate_under_traffic(void **state)
{
    rotate(*state, "links=tcp");
}

static void keys_rotate_under_traffic_on_one_host(void **state)
{
    rotate(*state, NULL);
}

static void a_peer_with_only_a_withdrawn_key_is_shut_out(void **state)
{
    rh_context *store = process("job=store", key_setting, *state, "timeouts.peer=500ms");
    rh_context *client = process("job=client", key_setting, *state, "timeouts.peer=500ms");
    rh_peer peer = add(client, rh_uri(store));
    pass_message(client, peer, store);
    set_keys(store, NEW);
    rh_send(client, peer, TAG, "late", 5, NULL);
    rh_layout text = rh_buffer("late", 5);
    rh_control_send(client, peer, TAG, &text, NULL, NULL);

    rh_event gone = await_event(client, RH_EVENT_PEER_GONE);
    assert_says(gone.message, "has another key");
    await_event(store, RH_EVENT_PEER_GONE);
    gives(RH_TIMEOUT, rh_probe(store, RH_ANY_PEER, TAG, RH_ANY_TAG, 0, NULL, NULL));
    static char buffer[8];
    gives(RH_TIMEOUT,
          rh_wait(store, start_recv(store, RH_ANY_PEER, TAG, buffer, sizeof buffer), A_WHILE, NULL));
}

static void shared_memory_comes_back_after_a_time_with_no_key_in_common(void **state)
{
    rh_context *store = process("job=store", key_setting, *state);
    rh_context *client = process("job=client", key_setting, *state);
    rh_peer peer = add(client, rh_uri(store));
    pass_message(client, peer, store);
    set_keys(store, NEW);
    ok(rh_send(client, peer, TAG + 1, NULL, 0, NULL));
    while (!strstr(await_event(client, RH_EVENT_RAIL_DOWN).message, "has another key"))
        continue;
    set_keys(client, NEW);
    pass_message(client, peer, store);
    rh_rail_info rail;
    ok(rh_rail_describe(client, peer, 0, &rail));
    assert_string_equal(rail.link, "shm");
}

static void bad_keys_change_nothing(void **state)
{
    (void)state;
    rh_context *store = process("job=store", key_setting);
    rh_error why;
    gives(RH_BAD_CONFIG, rh_job_keys_set(store, NEW "\nsecret", &why));
    assert_says(why.message, ":2: a key has 16 to 4096 characters");
    assert_null(strstr(why.message, "secret"));
    gives(RH_BAD_CONFIG, rh_job_keys_set(store, "", NULL));
    gives(RH_INVALID, rh_job_keys_set(store, NULL, NULL));
    gives(RH_INVALID, rh_job_keys_set(NULL, NEW, NULL));
    gives(RH_INVALID, rh_job_keys_set(process("security=none"), NEW, NULL));
    add(process(key_setting), rh_uri(store));
}

static void each_level_refuses_the_others(void **state)
{
    (void)state;
    enum { LEVELS = 4 };
    static const char *const levels[LEVELS] = {"auto", "encrypt", "auth", "none"};
    rh_context *contexts[LEVELS];
    char text[128];
    for (int i = 0; i < LEVELS; i++) {
        snprintf(text, sizeof text, "security=%s", levels[i]);
        contexts[i] = process(key_setting, text);
    }
    for (int i = 0; i < LEVELS * (LEVELS - 1); i++) {
        int dialler = i % LEVELS;
        int callee = (dialler + 1 + i / LEVELS) % LEVELS;
        rh_request *request = start_add(contexts[dialler], rh_uri(contexts[callee]));
        snprintf(text, sizeof text, "it has `security: %s`, and this process has `security: %s`",
                 levels[callee], levels[dialler]);
        assert_says(ends_with(RH_DENIED, contexts[dialler], request).message, text);
    }
}

static void what_cannot_be_encrypted_is_refused(void **state)
{
    (void)state;
    rh_context *rh = process(key_setting, "security=encrypt");
    rh_peer peer = add(rh, rh_uri(process(key_setting, "security=encrypt")));
    int fd;
    rh_request *request;
    gives(RH_INVALID, rh_socket_connect(rh, peer, &fd, NULL, &request));
    gives(RH_INVALID, rh_socket_accept(rh, peer, &fd, NULL, &request));

    rh_error why;
    rh_options options = {RH_NO_ENVIRONMENT | RH_NO_LAUNCHER,
                          .yaml = "{security: encrypt, rank: 0, size: 1}"};
    gives(RH_BAD_CONFIG, rh_open(&options, &rh, &why));
    assert_says(why.message, "`encrypt` needs a key");
    options.flags |= RH_OWN_RAILS;
    gives(RH_BAD_CONFIG, rh_open(&options, &rh, &why));
    assert_says(why.message, "cannot be encrypted");
}

static void a_dump_shows_the_cipher_and_no_key(void **state)
{
    (void)state;
    rh_context *store = process(key_setting, "security=encrypt", "links=tcp");
    rh_context *client = process(key_setting, "security=encrypt", "links=tcp");
    pass_message(client, add(client, rh_uri(store)), store);
    char *dump;
    ok(rh_dump(client, RH_ALL_PEERS, &dump));
    assert_says(dump, "TLSv1.3 with TLS_AES_128_GCM_SHA256");
    assert_null(strstr(dump, OLD));
    assert_null(strstr(rh_uri(client), OLD));
    free(dump);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        at_both_levels(keys_rotate_under_traffic),
        at_both_levels(keys_rotate_under_traffic_on_one_host),
        at_both_levels(a_peer_with_only_a_withdrawn_key_is_shut_out),
        at_both_levels(shared_memory_comes_back_after_a_time_with_no_key_in_common),
        service_test(bad_keys_change_nothing),
        service_test(each_level_refuses_the_others),
        service_test(what_cannot_be_encrypted_is_refused),
        service_test(a_dump_shows_the_cipher_and_no_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
