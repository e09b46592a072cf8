#include "fixture.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t count_peers(rh_context *rh)
{
    rh_peer_info *peers;
    size_t count;
    ok(rh_peer_list(rh, RH_ALL_PEERS, &peers, &count));
    free(peers);
    return count;
}

static void everything_works_between_processes_started_apart(void **state)
{
    (void)state;
    rh_context *store = process("job=store", "key=the same sixteen");
    rh_context *client = process("job=client", "key=the same sixteen");
    char memory[8] = "initial";
    rh_region *region;
    ok(rh_region_create(store, memory, sizeof memory, RH_READ | RH_WRITE, &region));
    rh_key key = rh_region_key(region);
    ok(rh_publish(store, "memory", &key, sizeof key));

    rh_peer server = add(client, rh_uri(store));
    rh_event met = await_event(store, RH_EVENT_PEER_MET);
    assert_says(met.message, "client.0 on ");
    assert_int_equal(pass_message(client, server, store), met.peer);
    assert_int_equal(pass_message(store, met.peer, client), server);
    completes(store, start_send(store, met.peer, TAG, "welcome"));
    gets_control(client, server, TAG, "welcome");

    char got[8];
    rh_request *request;
    ok(rh_lookup(client, server, "memory", &key, sizeof key, PATIENCE, NULL));
    ok(rh_put(client, server, key, 0, "changed", 8, &request));
    completes(client, request);
    ok(rh_get(client, server, key, 0, got, sizeof got, &request));
    completes(client, request);
    assert_string_equal(got, "changed");
    ok(rh_region_destroy(store, region));
}

static void many_are_added_at_once_and_each_gets_its_own_answer(void **state)
{
    (void)state;
    rh_context *rh = process("job=client");
    rh_context *one = process("job=one");
    rh_context *two = process("job=two");
    char wrong_name[128];
    snprintf(wrong_name, sizeof wrong_name, "three.0%s", strchr(rh_uri(one), '@'));
    rh_request *requests[] = {
        start_add(rh, rh_uri(one)),
        start_add(rh, strstr(rh_uri(two), "127.")),
        start_add(rh, rh_uri(process("job=locked", "key=some other sixteen"))),
        start_add(rh, wrong_name),
        start_add(rh, "one.0@udp://nowhere"),
    };
    rh_result results[5];
    gives(RH_DENIED, rh_wait_all(rh, requests, 5, PATIENCE, results, NULL));
    pass_message(rh, results[0].peer, one);
    pass_message(rh, results[1].peer, two);
    assert_says(results[2].message, "it has a key, and this process has none");
    assert_says(results[3].message, "the process there is one.0");
    gives(RH_INVALID, results[4].status);
    assert_int_equal(add(rh, rh_uri(two)), results[1].peer);
}

static void the_table_has_ranks_and_outsiders_with_names_uris_and_states(void **state)
{
    (void)state;
    rh_context *rank[3];
    start_job(rank, 3);
    rh_context *store = process("job=store");
    rh_peer server = add(rank[1], rh_uri(store));
    leave(rank[2]);
    await_event(rank[1], RH_EVENT_PEER_GONE);

    rh_peer_info *peers;
    size_t count;
    ok(rh_peer_list(rank[1], RH_ALL_PEERS, &peers, &count));
    assert_int_equal(count, 4);
    assert_string_equal(peers[0].uri, rh_uri(rank[0]));
    assert_string_equal(peers[1].uri, rh_uri(rank[1]));
    assert_string_equal(peers[2].name, "train.2");
    gives(RH_PEER_LEFT, peers[2].status);
    assert_string_equal(peers[3].uri, rh_uri(store));
    assert_true(peers[3].peer == server && peers[3].connected && peers[3].status == RH_OK && *peers[3].host);
    assert_int_equal(add(rank[1], peers[0].uri), 0);
    assert_int_equal(add(rank[0], "train.1"), 1);
    free(peers);
}

static void a_removed_peer_loses_its_messages_and_can_meet_anew(void **state)
{
    (void)state;
    rh_context *store = process("job=store");
    rh_context *client = process("job=client");
    rh_peer server = add(client, rh_uri(store));
    rh_peer first = pass_message(client, server, store);
    completes(client, start_send(client, server, TAG, "unread"));
    ok(rh_send(client, server, TAG, "unread", 7, NULL));
    ok(rh_flush(client, server, PATIENCE, NULL));

    ok(rh_peer_remove(store, first));
    rh_counters counters;
    ok(rh_peer_counters(store, RH_ALL_PEERS, &counters));
    assert_int_equal(counters.bytes_held, 0);
    gives(RH_PEER_ABORTED, rh_send(store, first, TAG, "", 0, NULL));
    gives(RH_PEER_ABORTED, await_event(client, RH_EVENT_PEER_GONE).status);
    assert_int_equal(count_peers(store), 1);

    rh_peer again = add(client, rh_uri(store));
    assert_int_not_equal(again, server);
    assert_int_not_equal(pass_message(client, again, store), first);
    completes(client, start_send(client, again, TAG, "read"));
    gets_control(store, RH_ANY_PEER, TAG, "read");
}

static void an_ended_peer_is_forgotten_but_not_while_its_messages_wait(void **state)
{
    (void)state;
    enum { CLIENTS = 100 };
    rh_context *store = process("job=store");
    rh_peer numbers[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) {
        rh_context *client = process("job=client");
        rh_peer server = add(client, rh_uri(store));
        numbers[i] = pass_message(client, server, store);
        if (i == 1)
            ok(rh_send(client, server, TAG + 1, "kept", 5, NULL));
        if (i == 2)
            start_send(client, server, TAG + 1, "kept");
        leave(client);
        await_event(store, RH_EVENT_PEER_GONE);
    }
    gives(RH_INVALID, rh_peer_status(store, numbers[0], NULL));
    gives(RH_INVALID, rh_send(store, numbers[3], TAG, "", 0, NULL));
    gives(RH_PEER_LEFT, rh_peer_status(store, numbers[CLIENTS - 1], NULL));
    ok(rh_probe(store, numbers[1], TAG + 1, RH_EXACT_TAG, 0, NULL, NULL));
    gets_control(store, numbers[2], TAG + 1, "kept");
    rh_counters counters;
    ok(rh_peer_counters(store, RH_ALL_PEERS, &counters));
    assert_int_equal(counters.messages_received, CLIENTS + 1);
}

static rh_status flushed;

static void *flush_all(void *rh)
{
    flushed = rh_flush(rh, RH_ALL_PEERS, PATIENCE, NULL);
    return NULL;
}

static void a_refusal_reaches_its_thread_after_the_peer_is_forgotten(void **state)
{
    (void)state;
    rh_context *store = process("job=store");
    rh_context *client = process("job=client");
    rh_peer first = add(store, rh_uri(client));
    ok(rh_put(store, first, rh_region_key(NULL), 0, "x", 1, NULL));
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, flush_all, store), 0);
    assert_int_equal(pthread_join(other, NULL), 0);
    gives(RH_REFUSED, flushed);
    while (rh_peer_status(store, first, NULL) != RH_INVALID) {
        leave(client);
        await_event(store, RH_EVENT_PEER_GONE);
        client = process("job=client");
        add(store, rh_uri(client));
    }
    gives(RH_REFUSED, rh_flush(store, RH_ALL_PEERS, PATIENCE, NULL));
    ok(rh_flush(store, RH_ALL_PEERS, PATIENCE, NULL));
}

static rh_peer from_uri(rh_context *rh, const char *uri)
{
    rh_peer peer;
    ok(rh_peer_from_uri(rh, uri, &peer, NULL));
    return peer;
}

static void a_uri_gives_a_number_at_once_and_operations_wait_for_the_meeting(void **state)
{
    (void)state;
    rh_context *store = listening("job=store");
    rh_context *client = process("job=client");
    rh_peer server = from_uri(client, rh_uri(store));
    rh_request *sent = start_send(client, server, TAG, "early");
    ok(rh_send(client, server, TAG, "", 0, NULL));
    gives(RH_TIMEOUT, rh_flush(client, server, A_WHILE, NULL));

    rh_peer caller = from_uri(joined(store), rh_uri(client));
    ok(rh_probe(store, caller, TAG, RH_EXACT_TAG, PATIENCE, NULL, NULL));
    gets_control(store, caller, TAG, "early");
    completes(client, sent);
    assert_int_equal(add(client, rh_uri(store)), server);
    assert_int_equal(from_uri(client, rh_uri(client)), 0);
    gives(RH_INVALID, rh_peer_from_uri(client, strstr(rh_uri(store), "127."), &server, NULL));
    gives(RH_INVALID, rh_peer_from_uri(client, "client.1@127.0.0.1:1", &server, NULL));
    gives(RH_INVALID, rh_peer_from_uri(client, NULL, &server, NULL));
    gives(RH_INVALID, rh_peer_from_uri(client, rh_uri(store), NULL, NULL));
    gives(RH_INVALID, rh_peer_from_uri(NULL, rh_uri(store), &server, NULL));
}

static void a_uri_finds_the_last_words_of_an_ended_peer_and_then_nobody(void **state)
{
    (void)state;
    rh_context *store = process("job=store");
    rh_context *client = process("job=client");
    char uri[128];
    snprintf(uri, sizeof uri, "%s", rh_uri(client));
    ok(rh_send(client, from_uri(client, rh_uri(store)), TAG, "", 0, NULL));
    leave(client);
    rh_peer ended = await_event(store, RH_EVENT_PEER_GONE).peer;

    rh_peer_info *row;
    size_t count;
    rh_request *request;
    assert_int_equal(from_uri(store, uri), ended);
    ok(rh_peer_list(store, ended, &row, &count));
    assert_true(count == 1 && !strcmp(row->name, "client.0") && *row->host && row->status == RH_PEER_LEFT);
    free(row);
    ok(rh_recv(store, ended, TAG, RH_EXACT_TAG, NULL, 0, &request));
    completes(store, request);

    rh_peer nobody;
    while ((nobody = from_uri(store, uri)) == ended) /* until the control plane has heard the goodbye too */
        rh_poll(store, 1);
    ok(rh_recv(store, nobody, TAG, RH_EXACT_TAG, NULL, 0, &request));
    assert_says(ends_with(RH_PEER_UNREACHABLE, store, request).message, "cannot reach client.0");
}

struct departure {
    rh_context *rh;
    rh_error why;
};

static void *depart(void *argument)
{
    struct departure *departure = argument;
    finalize(departure->rh, &departure->why);
    return NULL;
}

/* The store is kept from leaving by a message that has yet to be received. */
static void a_process_that_is_met_during_finalize_does_not_hold_it_up(void **state)
{
    (void)state;
    static char sent[1 << 20];
    static char got[sizeof sent];
    rh_context *store = process("job=store", "key=the same sixteen");
    rh_context *reader = process("job=reader", "key=the same sixteen");
    rh_context *idler = process("job=idler", "key=the same sixteen");
    rh_context *latecomer = process("job=latecomer", "key=the same sixteen");
    char *uri = strdup(rh_uri(store));
    pass_message(idler, add(idler, uri), store);
    rh_peer sender = add(reader, uri);
    ok(rh_send(store, pass_message(reader, sender, store), TAG, sent, sizeof sent, NULL));

    struct departure departure = {.rh = store};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, depart, &departure), 0);
    gives(RH_PEER_LEFT, await_event(idler, RH_EVENT_PEER_GONE).status);
    add(latecomer, uri);
    free(uri);
    rh_request *request;
    ok(rh_recv(reader, sender, TAG, RH_EXACT_TAG, got, sizeof got, &request));
    completes(reader, request);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_string_equal(departure.why.message, "");
    gives(RH_PEER_LEFT, await_event(latecomer, RH_EVENT_PEER_GONE).status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        service_test(everything_works_between_processes_started_apart),
        service_test(many_are_added_at_once_and_each_gets_its_own_answer),
        service_test(the_table_has_ranks_and_outsiders_with_names_uris_and_states),
        service_test(a_removed_peer_loses_its_messages_and_can_meet_anew),
        service_test(an_ended_peer_is_forgotten_but_not_while_its_messages_wait),
        service_test(a_refusal_reaches_its_thread_after_the_peer_is_forgotten),
        service_test(a_uri_gives_a_number_at_once_and_operations_wait_for_the_meeting),
        service_test(a_uri_finds_the_last_words_of_an_ended_peer_and_then_nobody),
        service_test(a_process_that_is_met_during_finalize_does_not_hold_it_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
