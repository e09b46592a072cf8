/* Processes that were started apart, and open jobs. A `struct job` only provides hosts and cleans up. */
#include "job.h"
#include "oob/status/state.h"

enum { SERVER, CLIENT, THIRD };

#define OPEN "job=ring membership=open timeouts.peer=3s peers=10.0.0.1:7000,10.0.0.2:7000,10.0.0.3:7000"

static struct member *start(struct job *job, int place, const char *settings)
{
    member_free(job->ranks[place]);
    struct member *member = job->ranks[place] = member_open(job->sim, job->hosts[place], 1024, settings);
    oob_join(member->oob, NULL);
    SIM_AWAIT(job->sim, MILLISECOND, member->joined.count);
    return member;
}

static struct job *server_and_client(uint64_t seed)
{
    struct job *job = job_new(seed, 3, 3, "");
    start(job, SERVER, "job=store timeouts.peer=3s network.ports=7000");
    start(job, CLIENT, "job=client timeouts.peer=3s");
    return job;
}

static const char *uri_of(const struct member *member)
{
    return oob_identity(member->oob)->uri;
}

/* Gives the number, or RH_ANY_PEER. */
static rh_peer add(struct member *member, const char *uri)
{
    int before = member->done.count;
    oob_add_peer(member->oob, 1, uri);
    SIM_AWAIT(member->sim, 5 * SECOND, member->done.count > before);
    return member->done_peer;
}

/* By a user message, a lookup and a rail. */
static void expect_contact(struct member *from, rh_peer number, struct member *to)
{
    size_t parcels = to->parcel_count;
    int answers = from->found.count;
    member_send(from, number, 7, 100);
    oob_publish(to->oob, "name", to->log.name, strlen(to->log.name), NULL);
    oob_lookup(from->oob, 1, number, "name", 0);
    member_want(from, number);
    SIM_AWAIT(from->sim, SECOND,
              to->parcel_count > parcels && from->found.count > answers && member_rails(from, number, NULL));
    assert_string_equal(from->found.text, to->log.name);
    sim_run(from->sim, 10 * MILLISECOND);
}

static void a_server_learns_a_client_from_its_call_and_both_can_use_each_other(void **state)
{
    (void)state;
    struct job *job = server_and_client(1);
    struct member *server = job->ranks[SERVER];
    struct member *client = job->ranks[CLIENT];
    rh_peer number = add(client, uri_of(server));
    assert_string_equal(server->met.text, "client.0 on node1");
    expect_contact(client, number, server);
    expect_contact(server, server->met_peer, client);
    assert_int_equal(add(client, "10.0.0.1:7000"), number);
    assert_int_equal(client->met.count, 1);
    job_free(job);
}

static void add_each_other(uint64_t seed)
{
    struct job *job = server_and_client(seed);
    for (int i = 0; i < 2; i++) {
        oob_add_peer(job->ranks[i]->oob, 1, uri_of(job->ranks[!i]));
        sim_run(job->sim, (nanos)sim_random(job->sim, 300 * MICROSECOND));
    }
    for (uint64_t resets = seed % 4; resets > 0; resets--) {
        sim_run(job->sim, (nanos)sim_random(job->sim, 500 * MICROSECOND));
        sim_reset(job->hosts[resets % 2], 70);
    }
    sim_run(job->sim, SECOND);
    for (int i = 0; i < 2; i++) {
        SIM_CHECK(job->sim, job->ranks[i]->met.count == 1 && job->ranks[i]->done.count == 1 &&
                                !job->ranks[i]->failures);
        expect_contact(job->ranks[i], job->ranks[i]->met_peer, job->ranks[!i]);
    }
    job_free(job);
}

static void two_that_add_each_other_at_once_meet_once(void **state)
{
    (void)state;
    sim_for_seeds(100, add_each_other);
}

static void each_uri_that_leads_nowhere_gets_its_own_diagnosis(void **state)
{
    (void)state;
    struct job *job = server_and_client(1);
    struct member *client = job->ranks[CLIENT];
    start(job, THIRD, "job=other key=another-key-altogether network.ports=7000");
    static const struct {
        const char *uri;
        rh_status status;
        const char *words;
    } cases[] = {
        {"store.0@tcp://10.0.0.1:7001", RH_PEER_UNREACHABLE, "connection refused"},
        {"store.0@tcp://10.0.0.9:7000", RH_PEER_UNREACHABLE, "no answer"},
        {"cache.0@tcp://10.0.0.1:7000", RH_DENIED, "the process there is store.0 on node0"},
        {"10.0.0.3:7000", RH_DENIED, "another key"},
        {"client.1@tcp://10.0.0.1:7000", RH_INVALID, "is not in this job"},
        {"store.0@node0", RH_INVALID, "has no port"},
        {"store.0", RH_BAD_CONFIG, "set `server`"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(add(client, cases[i].uri), RH_ANY_PEER);
        SIM_CHECK(job->sim,
                  client->done.status == cases[i].status && answer_says(&client->done, cases[i].words));
    }
    sim_run(job->sim, SECOND);
    SIM_CHECK(job->sim,
              !client->gone.count && !client->oob->dynamic->sessions.count && !job->ranks[SERVER]->met.count);
    job_free(job);
}

static void restart_while_cut_off(uint64_t seed)
{
    struct job *job = server_and_client(seed);
    struct member *client = job->ranks[CLIENT];
    rh_peer old = add(client, uri_of(job->ranks[SERVER]));
    expect_contact(client, old, job->ranks[SERVER]);
    sim_drop(job->hosts[SERVER], NULL, true);
    member_send(client, old, 0, 1);
    start(job, SERVER, seed % 2 ? "job=store network.ports=7000" : "job=store");
    sim_run(job->sim, (nanos)sim_random(job->sim, 4 * SECOND));
    sim_drop(job->hosts[SERVER], NULL, false);

    struct member *server = job->ranks[SERVER];
    if (seed % 3)
        oob_add_peer(client->oob, 1, uri_of(server));
    else
        oob_add_peer(server->oob, 1, uri_of(client));
    SIM_AWAIT(job->sim, 4 * SECOND, client->met.count == 2);
    SIM_CHECK(job->sim,
              client->failures == 1 && member_verdict(client, old) != RH_OK && !server->parcel_count);
    expect_contact(client, client->met_peer, server);
    member_send(client, old, 0, 1);
    assert_int_equal(client->done.status, RH_INVALID);
    job_free(job);
}

static void old_operations_fail_and_new_ones_reach_a_restarted_peer(void **state)
{
    (void)state;
    sim_for_seeds(60, restart_while_cut_off);
}

static void two_that_were_cut_off_for_too_long_can_meet_again(void **state)
{
    (void)state;
    struct job *job = server_and_client(1);
    struct member *client = job->ranks[CLIENT];
    struct member *server = start(job, SERVER, "job=store timeouts.peer=1h");
    rh_peer first = add(client, uri_of(server));
    sim_drop(job->hosts[SERVER], NULL, true);
    SIM_AWAIT(job->sim, 4 * SECOND, member_verdict(client, first) == RH_PEER_UNREACHABLE);
    sim_drop(job->hosts[SERVER], NULL, false);
    expect_contact(client, add(client, uri_of(server)), server);
    SIM_CHECK(job->sim, server->met.count == 2 && server->gone.count == 1);
    job_free(job);
}

static void a_second_process_of_one_name_is_refused_while_the_first_answers(void **state)
{
    (void)state;
    struct job *job = server_and_client(1);
    const char *server = uri_of(job->ranks[SERVER]);
    rh_peer number = add(job->ranks[CLIENT], server);
    struct member *twin = start(job, THIRD, "job=client");
    assert_int_equal(add(twin, server), RH_ANY_PEER);
    SIM_CHECK(job->sim, answer_says(&twin->done, "the first on node1, and a second on node2"));
    expect_contact(job->ranks[CLIENT], number, job->ranks[SERVER]);
    member_kill(job->ranks[CLIENT]);
    expect_contact(twin, add(twin, server), job->ranks[SERVER]);
    job_free(job);
}

static void a_server_keeps_nothing_of_clients_that_left_died_or_were_removed(void **state)
{
    (void)state;
    static const rh_status ends[] = {RH_PEER_LEFT, RH_PEER_LOST, RH_PEER_ABORTED};
    struct job *job = server_and_client(1);
    struct member *server = job->ranks[SERVER];
    size_t sockets = sim_open_sockets(server->process);
    for (int round = 0; round < 30; round++) {
        struct member *client = start(job, CLIENT, round % 2 ? "job=client" : "links=tcp");
        rh_peer number = add(client, uri_of(server));
        expect_contact(client, number, server);
        oob_lookup(client->oob, 2, number, "never", 0);
        sim_run(job->sim, MILLISECOND);
        rh_status end = ends[round % 3];
        if (end == RH_PEER_LEFT)
            oob_leave(client->oob, NEVER);
        else if (end == RH_PEER_LOST)
            member_kill(client);
        else
            oob_drop_peer(client->oob, number, end);
        SIM_AWAIT(job->sim, SECOND + sim_crash_delay(), member_verdict(server, server->met_peer) == end);
        sim_run(job->sim, 10 * MILLISECOND);
    }
    SIM_CHECK(job->sim,
              list_empty(&server->oob->peers->all) && !server->oob->dynamic->sessions.by_name.count);
    assert_int_equal(sim_open_sockets(server->process), sockets);
    job_free(job);
}

static void restart_in_turn(uint64_t seed)
{
    struct job *job = job_new(seed, 3, 3, "");
    for (int rank = 2; rank >= 0; rank--) {
        start(job, rank, OPEN);
        sim_run(job->sim, (nanos)sim_random(job->sim, seed % 2 ? 10 * SECOND : MILLISECOND));
    }
    JOB_AWAIT(job, SECOND, met, 2);
    for (int rank = 0; rank < 3; rank++) {
        struct member *other = job->ranks[(rank + 1) % 3];
        expect_contact(other, rank, job->ranks[rank]);
        int met = other->met.count;
        bool orderly = sim_random(job->sim, 2);
        if (orderly) {
            oob_leave(job->ranks[rank]->oob, NEVER);
            SIM_AWAIT(job->sim, 100 * MILLISECOND, !job->ranks[rank]->oob);
        }
        member_kill(job->ranks[rank]);
        sim_run(job->sim, (nanos)sim_random(job->sim, seed % 3 ? MILLISECOND : 10 * SECOND));
        start(job, rank, OPEN);
        SIM_AWAIT(job->sim, SECOND, other->met.count == met + 1 && job->ranks[rank]->met.count == 2);
        SIM_CHECK(job->sim,
                  other->gone.status == (orderly ? RH_PEER_LEFT : RH_PEER_LOST) && other->met_peer == rank);
        expect_contact(other, rank, job->ranks[rank]);
        expect_contact(job->ranks[rank], (rank + 1) % 3, other);
    }
    job_free(job);
}

static void the_ranks_of_an_open_job_restart_in_turn(void **state)
{
    (void)state;
    sim_for_seeds(60, restart_in_turn);
}

static void an_absent_rank_is_unreachable_until_it_comes(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 3, "");
    struct member *early = start(job, 1, OPEN);
    sim_run(job->sim, 60 * SECOND);
    assert_int_equal(early->gone.count, 0);
    member_want(early, 0);
    member_send(early, 2, 0, 1);
    SIM_AWAIT(job->sim, 4 * SECOND,
              early->gone.count == 2 && answer_says(&early->done, "\n  10.0.0.3:7000  ") &&
                  answer_says(&early->done, "  connection refused"));
    oob_fence(early->oob);
    assert_int_equal(early->fenced.status, RH_INVALID);
    start(job, 0, OPEN);
    SIM_AWAIT(job->sim, SECOND, early->met.count);
    expect_contact(early, 0, job->ranks[0]);
    job_free(job);
}

static void an_open_job_grows_together_again_after_a_long_cut(void **state)
{
    (void)state;
    struct job *job = job_new(1, 3, 3, "");
    for (int rank = 0; rank < 3; rank++)
        start(job, rank, OPEN);
    JOB_AWAIT(job, SECOND, met, 2);
    sim_drop(job->hosts[0], NULL, true);
    sim_run(job->sim, 60 * SECOND);
    JOB_AWAIT(job, 0, gone, 1);
    sim_drop(job->hosts[0], NULL, false);
    SIM_AWAIT(job->sim, 5 * SECOND, job->ranks[0]->met.count == 4);
    expect_contact(job->ranks[0], 2, job->ranks[2]);
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_server_learns_a_client_from_its_call_and_both_can_use_each_other),
        cmocka_unit_test(two_that_add_each_other_at_once_meet_once),
        cmocka_unit_test(each_uri_that_leads_nowhere_gets_its_own_diagnosis),
        cmocka_unit_test(old_operations_fail_and_new_ones_reach_a_restarted_peer),
        cmocka_unit_test(two_that_were_cut_off_for_too_long_can_meet_again),
        cmocka_unit_test(a_second_process_of_one_name_is_refused_while_the_first_answers),
        cmocka_unit_test(a_server_keeps_nothing_of_clients_that_left_died_or_were_removed),
        cmocka_unit_test(the_ranks_of_an_open_job_restart_in_turn),
        cmocka_unit_test(an_absent_rank_is_unreachable_until_it_comes),
        cmocka_unit_test(an_open_job_grows_together_again_after_a_long_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
