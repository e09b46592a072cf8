/* Members of one server: finding each other by name, and the relay. A `struct job` only provides hosts and
 * cleans up. */
#include "job.h"
#include "oob/status/state.h"

enum { SERVER, STORE, CLIENT };

static struct member *start(struct job *job, int place)
{
    static const char *const settings[] = {
        [SERVER] = "job=serve timeouts.peer=6s network.ports=7000",
        [STORE] = "job=store timeouts.peer=6s server=10.0.0.1:7000",
        [CLIENT] = "job=client timeouts.peer=6s server=10.0.0.1:7000",
    };
    member_free(job->ranks[place]);
    job->ranks[place] = member_open(job->sim, job->hosts[place], 1024, settings[place]);
    oob_join(job->ranks[place]->oob, NULL);
    return job->ranks[place];
}

static bool holds(const struct oob *server, const char *name)
{
    return topic_latest(directory_topic(&server->kvs->directory, name));
}

static rh_peer add_store(struct member *client)
{
    int before = client->done.count;
    oob_add_peer(client->oob, 1, "store.0");
    SIM_AWAIT(client->sim, 10 * SECOND, client->done.count > before);
    SIM_CHECK(client->sim, client->done.status == RH_OK);
    return client->done_peer;
}

/* With the two members cut off from each other. */
static struct job *start_apart(uint64_t seed)
{
    struct job *job = job_new(seed, 3, 3, "");
    sim_cut(job->hosts[STORE], job->hosts[CLIENT], true);
    for (uint64_t i = 0; i < 3; i++) {
        start(job, (int)((seed + i) % 3));
        sim_run(job->sim, (nanos)sim_random(job->sim, 700 * MILLISECOND));
    }
    return job;
}

static void a_client_that_comes_first_finds_a_process_by_name(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 3, "");
    struct member *client = start(job, CLIENT);
    oob_add_peer(client->oob, 1, "store.0");
    oob_add_peer(client->oob, 2, "nobody.0");
    sim_run(job->sim, 2 * SECOND);
    SIM_CHECK(job->sim, answer_says(&client->warned, "connection refused"));
    start(job, SERVER);
    start(job, STORE);
    SIM_AWAIT(job->sim, 3 * SECOND, client->done.count);
    SIM_CHECK(job->sim, client->done.status == RH_OK && answer_says(&client->met, "store.0 on node1"));
    SIM_CHECK(job->sim, !client->oob->dynamic->circuits.count);
    SIM_AWAIT(job->sim, 4 * SECOND, client->done.status == RH_NOT_FOUND);
    SIM_CHECK(job->sim, !job->ranks[SERVER]->oob->failure);
    job_free(job);
}

static void talk_by_relay(uint64_t seed)
{
    struct job *job = start_apart(seed);
    struct sim *sim = job->sim;
    struct member *client = job->ranks[CLIENT];
    struct member *store = job->ranks[STORE];
    rh_peer number = add_store(client);
    enum { PARCELS = 30 };
    for (uint64_t tag = 0; tag < PARCELS; tag++) {
        member_send(client, number, tag, sim_random(sim, tag % 10 ? 100 : 400000));
        sim_run(sim, (nanos)sim_random(sim, MILLISECOND));
        if (tag % 8 == 3)
            sim_reset(job->hosts[sim_random(sim, 3)], 70);
        if (tag == 20 && seed % 2) {
            member_kill(job->ranks[SERVER]);
            start(job, SERVER);
        }
    }
    SIM_AWAIT(sim, 10 * SECOND, client->done.count == 1 + PARCELS);
    SIM_CHECK(sim, !client->failures);
    rh_peer origin = RH_ANY_PEER;
    for (uint64_t wanted = 0, tag = 0; wanted < PARCELS; wanted++) {
        origin = member_take(store, &tag, &(size_t){0});
        SIM_CHECK(sim, origin != RH_ANY_PEER && tag == wanted);
    }
    oob_leave(client->oob, NEVER);
    SIM_AWAIT(sim, 10 * MILLISECOND, client->left.count && member_verdict(store, origin) == RH_PEER_LEFT);
    sim_run(sim, 10 * MILLISECOND);
    SIM_CHECK(sim, !store->oob->dynamic->circuits.count);
    job_free(job);
}

static void messages_pass_through_the_server_in_order_though_it_restarts(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(100), talk_by_relay);
}

static void a_process_that_admits_no_calls_is_met_and_dials_back(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 3, "");
    sim_drop_new_calls(job->hosts[STORE], true);
    for (int place = 0; place < 3; place++)
        start(job, place);
    struct member *client = job->ranks[CLIENT];
    rh_peer number = add_store(client);
    member_want(client, number);
    SIM_AWAIT(job->sim, SECOND, member_rails(client, number, NULL));

    member_kill(job->ranks[STORE]);
    start(job, STORE);
    SIM_AWAIT(job->sim, 3 * SECOND, job->ranks[STORE]->oob->kvs->server);
    SIM_CHECK(job->sim, add_store(client) != number);
    job_free(job);
}

static void a_relayed_peer_may_be_stopped_but_not_dead(void **state)
{
    (void)state;
    struct job *job = start_apart(1);
    struct member *client = job->ranks[CLIENT];
    rh_peer number = add_store(client);
    member_stop(job->ranks[STORE], true);
    member_send(client, number, 0, 100);
    sim_run(job->sim, 60 * SECOND);
    assert_int_equal(member_verdict(client, number), RH_OK);
    member_kill(job->ranks[STORE]);
    SIM_AWAIT(job->sim, 10 * SECOND, member_verdict(client, number) == RH_PEER_UNREACHABLE);
    SIM_CHECK(job->sim, answer_says(&client->gone, "the server does not know the process"));
    const struct oob *server = job->ranks[SERVER]->oob;
    SIM_CHECK(job->sim, server->kvs->directory.name_count == 1 && server->dynamic->sessions.count == 1);
    job_free(job);
}

static void a_stopped_server_costs_its_members_bounded_memory(void **state)
{
    (void)state;
    struct job *job = start_apart(0);
    struct member *store = job->ranks[STORE];
    SIM_AWAIT(job->sim, SECOND, store->oob->kvs->server);
    member_stop(job->ranks[SERVER], true);
    static char large[OOB_VALUE_MAX];
    for (int i = 0; i < 1000; i++)
        oob_publish(store->oob, "state", large, sizeof large, NULL);
    SIM_CHECK(job->sim, !store->oob->kvs->server);
    oob_publish(store->oob, "state", "last", 4, NULL);
    member_stop(job->ranks[SERVER], false);
    oob_lookup(job->ranks[CLIENT]->oob, 1, RH_ANY_PEER, "state", 0);
    SIM_AWAIT(job->sim, 3 * SECOND, answer_says(&job->ranks[CLIENT]->found, "last"));
    job_free(job);
}

static void a_stopped_server_is_not_sent_relayed_messages_again_and_again(void **state)
{
    (void)state;
    struct job *job = start_apart(1);
    struct member *client = job->ranks[CLIENT];
    rh_peer number = add_store(client);
    member_stop(job->ranks[SERVER], true);
    member_send(client, number, 0, 1 << 20);
    for (int second = 0; second < 200; second++) {
        sim_run(job->sim, SECOND);
        const struct peer *server = client->oob->kvs->server;
        SIM_CHECK(job->sim, !server || !server->connection || server->connection->backlog < 5 << 20);
    }
    member_stop(job->ranks[SERVER], false);
    SIM_AWAIT(job->sim, 10 * SECOND, client->done.count == 2);
    job_free(job);
}

static struct member *open_keeper(struct job *job)
{
    member_free(job->ranks[STORE]);
    return job->ranks[STORE] = member_open(job->sim, job->hosts[STORE], 1024,
                                           "timeouts.peer=6s server=10.0.0.1:7000 server_keeps=true");
}

static struct member *start_keeper(struct job *job)
{
    struct member *keeper = open_keeper(job);
    oob_join(keeper->oob, NULL);
    SIM_AWAIT(job->sim, 2 * SECOND, keeper->joined.count);
    return keeper;
}

static void a_process_that_leaves_at_once_waits_for_the_server_that_keeps_its_values(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 3, "");
    struct member *keeper = start_keeper(job);
    oob_publish(keeper->oob, "colour", "red", 3, NULL);
    oob_leave(keeper->oob, NEVER);
    sim_run(job->sim, SECOND);
    start(job, SERVER);
    SIM_AWAIT(job->sim, 3 * SECOND, keeper->left.count);
    const struct oob *server = job->ranks[SERVER]->oob;
    SIM_CHECK(job->sim, keeper->left.status == RH_OK && holds(server, "colour"));

    keeper = start_keeper(job);
    oob_publish(keeper->oob, "colour", "blue", 4, NULL);
    oob_withdraw(keeper->oob, "colour", NULL);
    oob_leave(keeper->oob, NEVER);
    SIM_AWAIT(job->sim, SECOND, keeper->left.count);
    SIM_CHECK(job->sim, keeper->left.status == RH_OK && !holds(server, "colour"));

    keeper = start_keeper(job);
    oob_publish(keeper->oob, "colour", "grey", 4, NULL);
    oob_withdraw(keeper->oob, "colour", NULL);
    sim_run(job->sim, SECOND);
    SIM_CHECK(job->sim, keeper->oob->kvs->values.own_bytes == 0);
    oob_publish(keeper->oob, "shape", "round", 5, NULL);
    sim_run(job->sim, SECOND);
    member_kill(job->ranks[SERVER]);
    SIM_AWAIT(job->sim, 10 * SECOND, !keeper->oob->kvs->server);
    oob_leave(keeper->oob, NEVER);
    SIM_AWAIT(job->sim, SECOND, keeper->left.count);
    SIM_CHECK(job->sim, keeper->left.status == RH_OK);

    keeper = start_keeper(job);
    oob_publish(keeper->oob, "colour", "green", 5, NULL);
    oob_leave(keeper->oob, NEVER);
    SIM_AWAIT(job->sim, 7 * SECOND, keeper->left.count);
    SIM_CHECK(job->sim, keeper->left.status == RH_PEER_UNREACHABLE &&
                            answer_says(&keeper->left, "may lack the values"));
    job_free(job);
}

/* The server has the keeper's "colour", and the keeper knows that it has. */
static struct job *start_keeping(void)
{
    struct job *job = job_new(1, 3, 3, "");
    start(job, SERVER);
    oob_publish(start_keeper(job)->oob, "colour", "red", 3, NULL);
    sim_run(job->sim, SECOND);
    SIM_CHECK(job->sim, holds(job->ranks[SERVER]->oob, "colour"));
    return job;
}

static void a_withdrawal_that_is_lost_with_the_server_is_made_again(void **state)
{
    (void)state;
    for (int by_successor = 0; by_successor < 2; by_successor++) {
        struct job *job = start_keeping();
        struct member *keeper = by_successor ? start_keeper(job) : job->ranks[STORE];
        SIM_AWAIT(job->sim, SECOND, keeper->oob->kvs->server);
        sim_cut(job->hosts[SERVER], job->hosts[STORE], true);
        assert_int_equal(oob_withdraw(keeper->oob, "colour", NULL), RH_OK);
        SIM_AWAIT(job->sim, 30 * SECOND, !keeper->oob->kvs->server);
        sim_run(job->sim, 30 * SECOND);
        sim_cut(job->hosts[SERVER], job->hosts[STORE], false);
        SIM_AWAIT(job->sim, 30 * SECOND, !holds(job->ranks[SERVER]->oob, "colour"));
        SIM_AWAIT(job->sim, SECOND, !keeper->oob->kvs->values.own_bytes);
        job_free(job);
    }
}

static void a_predecessor_s_value_is_withdrawn_before_the_server_is_met(void **state)
{
    (void)state;
    struct job *job = start_keeping();
    sim_cut(job->hosts[SERVER], job->hosts[STORE], true);
    struct member *keeper = start_keeper(job);
    assert_int_equal(oob_withdraw(keeper->oob, "colour", NULL), RH_OK);
    oob_leave(keeper->oob, NEVER);
    sim_cut(job->hosts[SERVER], job->hosts[STORE], false);
    SIM_AWAIT(job->sim, 7 * SECOND, keeper->left.count);
    SIM_CHECK(job->sim, keeper->left.status == RH_OK && !holds(job->ranks[SERVER]->oob, "colour"));
    job_free(job);
}

static void a_stopped_server_that_has_every_value_keeps_nobody_from_leaving(void **state)
{
    (void)state;
    struct job *job = start_keeping();
    struct member *keeper = job->ranks[STORE];
    member_stop(job->ranks[SERVER], true);
    oob_lookup(keeper->oob, 1, RH_ANY_PEER, "shape", 0);
    sim_run(job->sim, SECOND);
    oob_leave(keeper->oob, NEVER);
    SIM_AWAIT(job->sim, 3 * SECOND, keeper->left.count);
    assert_int_equal(keeper->left.status, RH_OK);
    job_free(job);
}

static void leaving_says_why_the_server_was_missed(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 3, "");
    struct member *keeper = start_keeper(job);
    oob_publish(keeper->oob, "colour", "red", 3, NULL);
    oob_leave(keeper->oob, sim_now(job->sim) + 3 * SECOND);
    SIM_AWAIT(job->sim, 4 * SECOND, keeper->left.count);
    SIM_CHECK(job->sim, answer_says(&keeper->left, "connection refused"));
    job_free(job);
}

static void a_process_that_never_started_or_has_failed_says_that_its_values_were_not_kept(void **state)
{
    (void)state;
    for (int fails = 0; fails < 2; fails++) {
        struct job *job = start_keeping();
        struct member *keeper = fails ? job->ranks[STORE] : open_keeper(job);
        if (fails)
            oob_out_of_memory(keeper->oob);
        oob_publish(keeper->oob, "shape", "round", 5, NULL);
        oob_leave(keeper->oob, NEVER);
        SIM_AWAIT(job->sim, SECOND, keeper->left.count);
        SIM_CHECK(job->sim, answer_says(&keeper->left, "may lack the values"));
        job_free(job);
    }
}

static void a_relayed_peer_is_added_again_though_the_ping_is_lost(void **state)
{
    (void)state;
    struct job *job = start_apart(1);
    struct member *client = job->ranks[CLIENT];
    rh_peer number = add_store(client);
    sim_reset(job->hosts[CLIENT], 100);
    oob_add_peer(client->oob, 2, oob_identity(job->ranks[STORE]->oob)->uri);
    SIM_AWAIT(job->sim, 5 * SECOND, client->done.count == 2);
    SIM_CHECK(job->sim, client->done.status == RH_OK && client->done_peer == number);
    job_free(job);
}

static void a_server_takes_no_value_beyond_the_limit(void **state)
{
    (void)state;
    struct job *job = start_apart(0);
    struct member *store = job->ranks[STORE];
    const struct member *server = job->ranks[SERVER];
    SIM_AWAIT(job->sim, SECOND, store->oob->kvs->server);
    static uint8_t large[OOB_VALUE_MAX + 1];
    oob_publish(store->oob, "fitting", large, sizeof large - 1, NULL);
    SIM_AWAIT(job->sim, SECOND, holds(server->oob, "fitting"));
    Wire__Entry entry = WIRE__ENTRY__INIT;
    entry.name = "large";
    entry.number = UINT64_MAX;
    entry.data = (ProtobufCBinaryData){sizeof large, large};
    flows_send(store->oob->kvs->server, ROUTED(ENTRY, .entry = &entry));
    SIM_AWAIT(job->sim, SECOND, server->gone.status == RH_PROTOCOL);
    assert_false(holds(server->oob, "large"));
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_client_that_comes_first_finds_a_process_by_name),
        cmocka_unit_test(messages_pass_through_the_server_in_order_though_it_restarts),
        cmocka_unit_test(a_process_that_admits_no_calls_is_met_and_dials_back),
        cmocka_unit_test(a_relayed_peer_may_be_stopped_but_not_dead),
        cmocka_unit_test(a_stopped_server_costs_its_members_bounded_memory),
        cmocka_unit_test(a_process_that_leaves_at_once_waits_for_the_server_that_keeps_its_values),
        cmocka_unit_test(a_withdrawal_that_is_lost_with_the_server_is_made_again),
        cmocka_unit_test(a_predecessor_s_value_is_withdrawn_before_the_server_is_met),
        cmocka_unit_test(a_stopped_server_that_has_every_value_keeps_nobody_from_leaving),
        cmocka_unit_test(leaving_says_why_the_server_was_missed),
        cmocka_unit_test(a_process_that_never_started_or_has_failed_says_that_its_values_were_not_kept),
        cmocka_unit_test(a_relayed_peer_is_added_again_though_the_ping_is_lost),
        cmocka_unit_test(a_stopped_server_is_not_sent_relayed_messages_again_and_again),
        cmocka_unit_test(a_server_takes_no_value_beyond_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
