/* Servers that share a directory are one service: through their deaths and silences, and for names that move.
 */
#include "job.h"
#include "oob/status/state.h"
#include "shared_store.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SERVERS = 3, FIRST = SERVERS, SECOND_WORKER, THIRD, ROUTER, PLACES };

#define ALL_SERVERS "server=10.0.0.1:7000,10.0.0.2:7000,10.0.0.3:7000"

struct service {
    struct job *job;
    struct sim *sim;
    struct member **at;
    struct shared_log *log;
};

static struct member *start(const struct service *service, int place, const char *settings)
{
    member_free(service->at[place]);
    struct member *member = service->at[place] =
        member_open(service->sim, service->job->hosts[place], 1024, settings);
    if (place < SERVERS && service->log)
        shared_log_serve(service->log, member);
    oob_join(member->oob, NULL);
    return member;
}

static void start_server(const struct service *service, int place)
{
    start(service, place, "job=" SERVER_JOB " network.ports=7000");
}

static struct member *join(const struct service *service, int place, const char *settings)
{
    struct member *member = start(service, place, settings);
    SIM_AWAIT(service->sim, 10 * SECOND, member->joined.count);
    return member;
}

static struct service service_new(uint64_t seed, bool shared)
{
    struct job *job = job_new(seed, PLACES, PLACES, "");
    struct service service = {job, job->sim, job->ranks, shared ? shared_log_new(job->sim) : NULL};
    for (int place = 0; place < SERVERS; place++)
        start_server(&service, place);
    sim_run(service.sim, 100 * MILLISECOND);
    return service;
}

static void service_free(struct service *service)
{
    for (int place = 0; place < PLACES; place++) {
        member_free(service->at[place]);
        service->at[place] = NULL;
    }
    if (service->log)
        shared_log_free(service->log);
    job_free(service->job);
}

static void silence(const struct service *service, int place, bool silent)
{
    for (int other = 0; other < PLACES; other++)
        if (other != place)
            sim_cut(service->job->hosts[place], service->job->hosts[other], silent);
    if (place < SERVERS && service->log)
        shared_log_cut_off(service->at[place], silent);
}

static int server_of(const struct service *service, int place)
{
    const struct peer *server = service->at[place]->oob->kvs->server;
    for (int index = 0; server && index < SERVERS; index++)
        if (service->at[index]->oob && service->at[index]->oob->incarnation == peer_incarnation(server))
            return index;
    return -1;
}

enum fault { KILLED, STOPPED, SILENT, WITHOUT_STORE, FAULTS };

static void set_fault(const struct service *service, int place, enum fault fault, bool on)
{
    if (fault == KILLED && on)
        member_kill(service->at[place]);
    else if (fault == KILLED)
        start_server(service, place);
    else if (fault == STOPPED)
        member_stop(service->at[place], on);
    else if (fault == SILENT)
        silence(service, place, on);
    else
        shared_log_cut_off(service->at[place], on);
}

/* ---- Losing a server ---- */

static void lose_a_server(uint64_t seed)
{
    struct service service = service_new(seed, true);
    struct member *worker = join(&service, FIRST, "job=worker " ALL_SERVERS);
    struct member *router = join(&service, ROUTER, "job=router " ALL_SERVERS);
    oob_publish(worker->oob, "worker/load", "1", 2, NULL);
    member_follow(router, "worker");
    SIM_AWAIT(service.sim, SECOND, member_sees(router, "worker/load") && member_sees(router, "worker.0"));
    uint64_t version = member_sees(router, "worker.0");
    sim_run(service.sim, (nanos)sim_random(service.sim, 2 * SECOND));

    int lost = server_of(&service, FIRST);
    set_fault(&service, lost, seed % FAULTS, true);
    oob_publish(worker->oob, "worker/news", "1", 2, NULL);
    oob_await_server(worker->oob, 1, "worker/news");
    SIM_AWAIT(service.sim, 4 * SECOND, worker->done.count && member_sees(router, "worker/news"));
    sim_run(service.sim, seed / FAULTS % 2 ? 50 * SECOND : 0);
    set_fault(&service, lost, seed % FAULTS, false);
    sim_run(service.sim, 50 * SECOND);
    SIM_CHECK(service.sim,
              !worker->failures && !router->removals && member_sees(router, "worker.0") == version);

    set_fault(&service, server_of(&service, FIRST), KILLED, true);
    member_kill(worker);
    SIM_AWAIT(service.sim, 40 * SECOND,
              !member_sees(router, "worker.0") && !member_sees(router, "worker/load"));
    service_free(&service);
}

static void a_lost_server_costs_seconds_and_hides_no_live_member(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(80), lose_a_server);
}

/* ---- Conditional changes ---- */

struct counting {
    int answers; /* that it has dealt with */
    bool is_changing;
    long won;
};

static void read_counter(struct member *member, struct counting *counting)
{
    *counting = (struct counting){member->found.count, false, counting->won};
    oob_lookup(member->oob, 1, RH_ANY_PEER, "counter", UINT64_MAX);
}

static void go_on_counting(struct member *member, struct counting *counting, bool goes_on)
{
    if (counting->is_changing && member->done.count > counting->answers) {
        SIM_CHECK(member->sim, member->done.status == RH_OK || member->done.status == RH_CONFLICT);
        counting->won += member->done.status == RH_OK;
        read_counter(member, counting);
    } else if (!counting->is_changing && member->found.count > counting->answers && goes_on) {
        char text[24];
        snprintf(text, sizeof text, "%ld",
                 member->found.status == RH_OK ? strtol(member->found.text, NULL, 10) + 1 : 1);
        *counting = (struct counting){member->done.count, true, counting->won};
        oob_change_if(member->oob, 1, "counter", member->version,
                      &(struct oob_value){.data = text, .length = strlen(text)}, NULL);
    }
}

static void count_for(const struct service *service, struct counting counts[PLACES], nanos duration,
                      bool goes_on)
{
    for (nanos until = sim_now(service->sim) + duration; sim_step(service->sim, until);)
        for (int place = FIRST; place <= THIRD; place++)
            go_on_counting(service->at[place], &counts[place], goes_on);
}

static void count_through_faults(uint64_t seed)
{
    struct service service = service_new(seed, true);
    struct counting counts[PLACES] = {0};
    for (int place = FIRST; place <= THIRD; place++)
        read_counter(join(&service, place, "server_keeps=true " ALL_SERVERS), &counts[place]);
    for (int round = 0; round < 3; round++) {
        int victim = (int)sim_random(service.sim, SERVERS);
        enum fault fault = (enum fault)sim_random(service.sim, FAULTS);
        count_for(&service, counts, (nanos)sim_random(service.sim, SECOND), true);
        set_fault(&service, victim, fault, true);
        sim_reset(service.job->hosts[FIRST + round], 50);
        count_for(&service, counts, (nanos)sim_random(service.sim, 5 * SECOND), true);
        set_fault(&service, victim, fault, false);
    }
    count_for(&service, counts, 15 * SECOND, false);
    struct member *reader = join(&service, ROUTER, ALL_SERVERS);
    read_counter(reader, &counts[ROUTER]);
    SIM_AWAIT(service.sim, SECOND, reader->found.count);
    long won = counts[FIRST].won + counts[SECOND_WORKER].won + counts[THIRD].won;
    SIM_CHECK(service.sim, won > 0 && strtol(reader->found.text, NULL, 10) == won);
    service_free(&service);
}

static void each_conditional_change_that_succeeds_counts_once(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(50), count_through_faults);
}

static void claim(struct member *member, const char *text)
{
    oob_change_if(member->oob, 1, "leader", 0, &(struct oob_value){.data = text, .length = strlen(text)},
                  NULL);
}

static void elect(uint64_t seed)
{
    struct service service = service_new(seed, seed % 2);
    const char *settings = service.log ? ALL_SERVERS : "server=10.0.0.1:7000";
    for (int place = FIRST; place <= ROUTER; place++)
        join(&service, place, settings);
    for (int place = FIRST; place <= THIRD; place++)
        claim(service.at[place], "first");
    sim_run(service.sim, 2 * SECOND);
    int leader = 0;
    for (int place = FIRST; place <= THIRD; place++) {
        const struct answer *answer = &service.at[place]->done;
        SIM_CHECK(service.sim,
                  answer->count == 1 && answer->status == (answer->status ? RH_CONFLICT : RH_OK));
        SIM_CHECK(service.sim, answer->status != RH_OK || !leader);
        leader = answer->status == RH_OK ? place : leader;
    }
    SIM_CHECK(service.sim, leader);

    struct member *router = service.at[ROUTER];
    member_follow(router, "leader");
    silence(&service, leader, true);
    SIM_AWAIT(service.sim, 45 * SECOND, router->removals);
    silence(&service, leader, false);
    sim_run(service.sim, 20 * SECOND);
    SIM_CHECK(service.sim,
              service.at[leader]->oob->dynamic->name_client.registered && !member_sees(router, "leader"));
    claim(router, "second");
    SIM_AWAIT(service.sim, SECOND, router->done.count && router->done.status == RH_OK);
    service_free(&service);
}

static void one_claimant_wins_and_a_lost_claim_never_comes_back(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(40), elect);
}

static void a_conditional_withdrawal_whose_answer_is_lost_is_not_undone(void **state)
{
    (void)state;
    struct service service = service_new(1, true);
    struct member *worker = join(&service, FIRST, ALL_SERVERS);
    struct member *router = join(&service, ROUTER, ALL_SERVERS);
    member_follow(router, "lock");
    oob_publish(worker->oob, "lock", "", 0, NULL);
    SIM_AWAIT(service.sim, SECOND, member_sees(router, "lock") && !changes_are_unanswered(worker->oob));
    int server = server_of(&service, FIRST);
    oob_change_if(worker->oob, 1, "lock", member_sees(router, "lock"), NULL, NULL);
    SIM_AWAIT(service.sim, SECOND, service.at[server]->oob->server->commit_began != NEVER);
    sim_cut(service.job->hosts[FIRST], service.job->hosts[server], true);
    sim_run(service.sim, 10 * SECOND);
    SIM_CHECK(service.sim,
              worker->done.count && worker->done.status == RH_OK && !member_sees(router, "lock"));
    service_free(&service);
}

/* ---- Names ---- */

/* With a shared directory, each process has another server. */
static struct member *join_apart(const struct service *service, int place, const char *job)
{
    char settings[64];
    snprintf(settings, sizeof settings, "job=%s server=10.0.0.%d:7000", job,
             service->log ? 1 + place % SERVERS : 1);
    return join(service, place, settings);
}

static rh_peer add_worker(struct member *router, nanos within)
{
    int before = router->done.count;
    oob_add_peer(router->oob, 1, "worker.0");
    SIM_AWAIT(router->sim, within, router->done.count > before);
    SIM_CHECK(router->sim, router->done.status == RH_OK);
    return router->done_peer;
}

static void start_twice(uint64_t seed)
{
    struct service service = service_new(seed, seed % 2);
    struct member *first = join_apart(&service, FIRST, "worker");
    member_stop(first, seed / 2 % 2 && !strcmp(sim_control(), "tcp"));
    struct member *second = join_apart(&service, SECOND_WORKER, "worker");
    SIM_CHECK(service.sim, second->joined.status == RH_BAD_CONFIG);
    SIM_CHECK(service.sim,
              answer_says(&second->joined, "worker.0: the first on node3, and a second on node4"));
    member_stop(first, false);
    struct member *router = join_apart(&service, THIRD, "router");
    sim_run(service.sim, 10 * SECOND);
    add_worker(router, SECOND);
    SIM_CHECK(service.sim, answer_says(&router->met, "worker.0 on node3") && !first->oob->failure);
    service_free(&service);
}

static void a_second_live_process_with_a_name_fails_to_start(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(40), start_twice);
}

static void a_name_stays_with_its_holder_though_a_twin_calls_the_next_server_first(void **state)
{
    (void)state;
    struct service service = service_new(1, true);
    struct member *holder = join(&service, FIRST, "job=worker server=10.0.0.1:7000,10.0.0.2:7000");
    int first = server_of(&service, FIRST);
    struct member *twin =
        start(&service, SECOND_WORKER,
              first ? "job=worker server=10.0.0.1:7000" : "job=worker server=10.0.0.2:7000");
    set_fault(&service, first, KILLED, true);
    sim_run(service.sim, 20 * SECOND);
    SIM_CHECK(service.sim, !holder->oob->failure && twin->oob->failure);
    service_free(&service);
}

static void start_elsewhere(uint64_t seed)
{
    struct service service = service_new(seed, seed % 2);
    struct member *old = join_apart(&service, FIRST, "worker");
    struct member *router = join_apart(&service, THIRD, "router");
    bool has_met = seed / 2 % 3;
    bool asks = seed / 2 % 3 != 2;
    rh_peer old_number = has_met ? add_worker(router, SECOND) : RH_ANY_PEER;
    sim_run(service.sim, (nanos)sim_random(service.sim, 2 * SECOND));
    silence(&service, FIRST, true);
    sim_run(service.sim, (nanos)sim_random(service.sim, seed / 6 % 2 ? 10 * SECOND : 1));

    nanos began = sim_now(service.sim);
    int before = router->done.count;
    if (asks)
        oob_add_peer(router->oob, 1, "worker.0");
    SIM_CHECK(service.sim, join_apart(&service, SECOND_WORKER, "worker")->joined.status == RH_OK);
    SIM_AWAIT(service.sim, 5 * SECOND,
              asks ? router->done.count > before : member_verdict(router, old_number) == RH_PEER_LOST);
    add_worker(router, SECOND);
    SIM_CHECK(service.sim, !router->failures && answer_says(&router->met, "worker.0 on node4"));
    SIM_CHECK(service.sim, sim_now(service.sim) < began + 5 * SECOND);

    silence(&service, FIRST, false);
    SIM_AWAIT(service.sim, 20 * SECOND, old->oob->failure);
    SIM_CHECK(service.sim, !service.at[SECOND_WORKER]->oob->failure);
    service_free(&service);
}

static void a_name_moves_from_a_silent_host_within_five_seconds(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(120), start_elsewhere);
}

static void members_of_different_servers_are_relayed(void **state)
{
    (void)state;
    struct service service = service_new(1, true);
    sim_cut(service.job->hosts[FIRST], service.job->hosts[THIRD], true);
    struct member *worker = join_apart(&service, FIRST, "worker");
    struct member *router = join_apart(&service, THIRD, "router");
    member_send(router, add_worker(router, 5 * SECOND), 1, 100000);
    SIM_AWAIT(service.sim, SECOND, worker->parcel_count);
    service_free(&service);
}

/* ---- Lists of servers ---- */

static void servers_with_different_directories_are_refused_as_a_list(void **state)
{
    (void)state;
    struct service service = service_new(1, false);
    for (int alive = SERVERS; alive > 0; member_kill(service.at[--alive])) {
        const struct member *member = join(&service, FIRST, ALL_SERVERS);
        SIM_CHECK(service.sim,
                  member->joined.status == RH_BAD_CONFIG && answer_says(&member->joined, "does not share"));
    }
    start_server(&service, 0);
    SIM_CHECK(service.sim,
              join(&service, FIRST, "server=10.0.0.1:7000,tcp://10.0.0.1:7000")->oob->kvs->server);
    sim_run(service.sim, 10 * SECOND);
    SIM_CHECK(service.sim, service.at[FIRST]->oob->dynamic->name_client.due == NEVER);
    SIM_CHECK(
        service.sim,
        join(&service, FIRST, "server=railhead.0@tcp://10.0.0.1:7000,tcp://10.9.9.9:7000")->oob->kvs->server);
    service_free(&service);
}

/* ---- Followers ---- */

static void change_at_random(struct member *member, int names, size_t length)
{
    static const char value[OOB_VALUE_MAX];
    char name[24];
    snprintf(name, sizeof name, "%s/%d", sim_random(member->sim, 8) ? "in" : "out",
             (int)sim_random(member->sim, (uint64_t)names));
    if (sim_random(member->sim, 3) || oob_withdraw(member->oob, name, NULL) != RH_OK)
        oob_publish(member->oob, name, value, length, NULL);
}

static bool sees_all(const struct member *follower, const struct oob *server)
{
    size_t count = 0;
    const struct treap *topics = &server->kvs->directory.topics;
    for (struct treap_node *node = treap_from(topics, "in/"); node && *node->name == 'i';
         node = treap_after(topics, node->name)) {
        const struct entry *entry = topic_latest(CONTAINER_OF(node, struct topic, node));
        if (member_sees(follower, node->name) != (entry ? entry->version : 0))
            return false;
        count += entry != NULL;
    }
    return count == follower->view.count;
}

/* The first view is far larger than a member takes at once, so names change while it is on its way. */
static void follow_while_names_change(uint64_t seed)
{
    struct service service = service_new(seed, seed % 2);
    struct member *worker = join_apart(&service, FIRST, "worker");
    struct member *router = join_apart(&service, THIRD, "router");
    for (int i = 0; i < 200; i++)
        change_at_random(worker, 100, 20000);
    SIM_AWAIT(service.sim, 10 * SECOND, !changes_are_unanswered(worker->oob));
    member_follow(router, "in/");
    for (int i = 0; i < 300; i++) {
        change_at_random(worker, 100, 10);
        sim_run(service.sim, (nanos)sim_random(service.sim, 200 * MICROSECOND));
        if (i % 100 == 50)
            sim_reset(service.job->hosts[THIRD], 100);
    }
    sim_run(service.sim, 5 * SECOND);
    SIM_CHECK(service.sim, router->views == 1 && sees_all(router, service.at[0]->oob));

    size_t removals = router->removals;
    for (int i = 0; i < 50; i++) {
        oob_publish(worker->oob, "in/brief", "", 0, NULL);
        oob_withdraw(worker->oob, "in/brief", NULL);
    }
    sim_run(service.sim, 10 * SECOND);
    SIM_CHECK(service.sim, router->removals == removals + 50);
    service_free(&service);
}

static void a_follower_gets_a_true_view_and_then_every_addition_and_removal(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(20), follow_while_names_change);
}

static void a_follower_that_falls_behind_starts_again(void **state)
{
    (void)state;
    for (int is_stopped = 0; is_stopped < 2; is_stopped++) {
        struct service service = service_new(1, false);
        struct member *worker = join_apart(&service, FIRST, "worker");
        struct member *router = join_apart(&service, THIRD, "router");
        member_follow(router, "in/");
        SIM_AWAIT(service.sim, SECOND, router->views);
        sim_run(service.sim, SECOND);
        oob_follow_cancel(router->oob, router->follower);
        member_stop(router, is_stopped);
        for (int i = 0; i < 600; i++) {
            change_at_random(worker, 20, OOB_VALUE_MAX);
            SIM_AWAIT(service.sim, SECOND, !changes_are_unanswered(worker->oob));
        }
        const struct flow *flow =
            &client_find(service.at[0]->oob, router->oob->incarnation)->peer->routing->flows[LANE_OWN];
        SIM_CHECK(service.sim, flow->queued - flow->acknowledged < 9 << 20);
        member_stop(router, false);
        oob_follow_next(router->oob, router->follower, router->follower);
        SIM_AWAIT(service.sim, 10 * SECOND, router->views == 2 && sees_all(router, service.at[0]->oob));
        service_free(&service);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lost_server_costs_seconds_and_hides_no_live_member),
        cmocka_unit_test(each_conditional_change_that_succeeds_counts_once),
        cmocka_unit_test(one_claimant_wins_and_a_lost_claim_never_comes_back),
        cmocka_unit_test(a_second_live_process_with_a_name_fails_to_start),
        cmocka_unit_test(a_name_stays_with_its_holder_though_a_twin_calls_the_next_server_first),
        cmocka_unit_test(a_conditional_withdrawal_whose_answer_is_lost_is_not_undone),
        cmocka_unit_test(a_name_moves_from_a_silent_host_within_five_seconds),
        cmocka_unit_test(members_of_different_servers_are_relayed),
        cmocka_unit_test(servers_with_different_directories_are_refused_as_a_list),
        cmocka_unit_test(a_follower_gets_a_true_view_and_then_every_addition_and_removal),
        cmocka_unit_test(a_follower_that_falls_behind_starts_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
