#include "job.h"

enum { SIZE = 9, MIB = 1024 * 1024 };

/* Each pair's tags count from 0. Gives how many user messages it took. */
static int take_in_order(struct member *member, uint64_t next[SIZE])
{
    int count = 0;
    uint64_t tag = 0;
    size_t length = 0;
    for (rh_peer origin; (origin = member_take(member, &tag, &length)) != RH_ANY_PEER; count++)
        SIM_CHECK(member->sim, tag == next[origin]++);
    return count;
}

static void talk_through_faults(uint64_t seed)
{
    struct job *job = job_running(seed, 3, SIZE, "tree.radix=2");
    struct sim *sim = job->sim;
    int doomed = (int)(seed % 4);
    uint64_t sent[SIZE][SIZE] = {0};
    int started[SIZE] = {0};
    for (int step = 0; step < 120; step++) {
        int from = (doomed + 1 + (int)sim_random(sim, SIZE - 1)) % SIZE;
        int to = (doomed + 1 + (int)sim_random(sim, SIZE - 1)) % SIZE;
        member_send(job->ranks[from], to, sent[to][from]++, sim_random(sim, step % 10 ? 100 : 400000));
        started[from]++;
        sim_run(sim, (nanos)sim_random(sim, 300 * MICROSECOND));
        if (step % 25 == 0)
            sim_reset(job->hosts[sim_random(sim, 3)], 50);
        if (step == 60 && seed % 3)
            member_kill(job->ranks[doomed]);
        else if (step == 60)
            member_stop(job->ranks[doomed], true);
    }
    for (int rank = 0; rank < SIZE; rank++)
        SIM_AWAIT(sim, 10 * SECOND, job->ranks[rank]->done.count == started[rank]);
    for (int rank = 0; rank < SIZE; rank++) {
        uint64_t next[SIZE] = {0};
        take_in_order(job->ranks[rank], next);
        assert_memory_equal(next, sent[rank], sizeof next);
        SIM_CHECK(sim, !job->ranks[rank]->failures);
    }
    job_free(job);
}

static void messages_arrive_once_and_in_order_though_a_relay_dies_or_stops(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(60), talk_through_faults);
}

static void a_broadcast_reaches_every_other_rank_in_order_with_the_rest(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, SIZE, "tree.radix=2");
    member_send(job->ranks[5], RH_ALL_PEERS, 0, 300000);
    member_send(job->ranks[5], 8, 1, 0);
    SIM_AWAIT(job->sim, SECOND, job->ranks[5]->done.count == 2);
    for (int rank = 0; rank < SIZE; rank++)
        assert_int_equal(take_in_order(job->ranks[rank], (uint64_t[SIZE]){0}), rank == 5   ? 0
                                                                               : rank == 8 ? 2
                                                                                           : 1);
    job_free(job);
}

static void broadcast_through_faults(uint64_t seed)
{
    struct job *job = job_running(seed, 3, SIZE, "tree.radix=2");
    struct sim *sim = job->sim;
    struct member *sender = job->ranks[3 + seed % 6];
    int doomed = (int)(seed % 3);
    enum { ROUNDS = 12 };
    for (uint64_t tag = 0; tag < ROUNDS; tag++) {
        size_t length = sim_random(sim, tag % 3 ? 100 : 400000);
        for (int rank = 0; rank < SIZE && tag % 2; rank++)
            if (job->ranks[rank] != sender)
                member_send(sender, rank, tag, length);
        if (tag % 2 == 0)
            member_send(sender, RH_ALL_PEERS, tag, length);
        sim_run(sim, (nanos)sim_random(sim, 2 * MILLISECOND));
        if (tag == 4)
            sim_reset(job->hosts[sim_random(sim, 3)], 50);
        if (tag == 6)
            member_kill(job->ranks[doomed]);
    }
    SIM_AWAIT(sim, 10 * SECOND, sender->done.count == ROUNDS / 2 * SIZE);
    for (int rank = 0; rank < SIZE; rank++)
        if (rank != doomed && job->ranks[rank] != sender)
            SIM_CHECK(sim, take_in_order(job->ranks[rank], (uint64_t[SIZE]){0}) == ROUNDS);
    job_free(job);
}

static void broadcasts_keep_their_order_though_a_relay_dies(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(40), broadcast_through_faults);
}

/* Sent to each rank apart, it would cross about seven edges for each. */
static void a_broadcast_crosses_each_edge_of_the_tree_about_once(void **state)
{
    (void)state;
    enum { RANKS = 40 };
    struct job *job = job_running(1, 4, RANKS, "tree.radix=2");
    uint64_t before = sim_counters(job->sim).bytes;
    member_send(job->ranks[RANKS - 1], RH_ALL_PEERS, 0, MIB);
    SIM_AWAIT(job->sim, SECOND, job->ranks[RANKS - 1]->done.count);
    assert_in_range((sim_counters(job->sim).bytes - before) / MIB, RANKS - 1, 3 * RANKS / 2);
    job_free(job);
}

static void messages_that_go_unanswered_give_a_warning_after_five_seconds(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, 3, "");
    const struct answer *stalled = &job->ranks[1]->stalled;
    member_stop(job->ranks[2], true);
    member_send(job->ranks[1], 2, 0, 1);
    sim_run(job->sim, 4900 * MILLISECOND);
    assert_int_equal(stalled->count, 0);
    SIM_AWAIT(job->sim, SECOND / 5, answer_says(stalled, "train.2 on node2 has not answered"));
    sim_run(job->sim, 60 * SECOND);
    member_stop(job->ranks[2], false);
    SIM_AWAIT(job->sim, SECOND, answer_says(stalled, "answers again"));
    assert_int_equal(stalled->count, 2);
    job_free(job);
}

static void an_unknown_or_lost_target_is_an_error(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, 3, "");
    struct member *sender = job->ranks[1];
    member_send(sender, 3, 0, 1);
    assert_int_equal(sender->done.status, RH_INVALID);
    member_kill(job->ranks[2]);
    member_send(sender, 2, 0, 1);
    SIM_AWAIT(job->sim, SECOND + sim_crash_delay(), sender->done.status == RH_PEER_LOST);
    member_send(sender, 2, 0, 1);
    assert_int_equal(sender->failures, 3);
    job_free(job);
}

static void a_receiver_that_takes_nothing_holds_a_bounded_amount_and_stays_in_the_job(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, 3, "");
    for (uint64_t tag = 0; tag < 5; tag++)
        member_send(job->ranks[1], 2, tag, USER_MESSAGE_MAX);
    sim_run(job->sim, 40 * SECOND);
    assert_int_equal(job->ranks[2]->parcel_count, 3);
    oob_publish(job->ranks[2]->oob, "state", "full", 4, NULL);
    oob_lookup(job->ranks[1]->oob, 1, 2, "state", 0);
    SIM_AWAIT(job->sim, 100 * MILLISECOND, job->ranks[1]->found.count);

    uint64_t next[SIZE] = {0};
    take_in_order(job->ranks[2], next);
    SIM_AWAIT(job->sim, SECOND, job->ranks[1]->done.count == 5);
    assert_int_equal(take_in_order(job->ranks[2], next), 2);
    SIM_CHECK(job->sim, job_is_calm(job));
    job_free(job);
}

static void leaving_delivers_what_was_sent_or_says_that_it_could_not(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, 4, "");
    member_stop(job->ranks[3], true);
    member_send(job->ranks[1], 0, 0, MIB);
    member_send(job->ranks[2], 3, 0, 1);
    for (int rank = 1; rank <= 2; rank++)
        oob_leave(job->ranks[rank]->oob, sim_now(job->sim) + 2 * SECOND);
    sim_run(job->sim, 3 * SECOND);
    SIM_CHECK(job->sim, job->ranks[0]->parcel_count == 1 && job->ranks[1]->left.status == RH_OK);
    SIM_CHECK(job->sim, answer_says(&job->ranks[2]->left, "before train.3 on node0 had taken"));
    SIM_CHECK(job->sim, member_verdict(job->ranks[0], 2) == RH_PEER_LEFT);
    job_free(job);
}

static void a_watch_sees_every_change_and_the_owners_end(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, 3, "");
    struct oob *owner = job->ranks[2]->oob;
    const struct answer *seen = &job->ranks[1]->found;
    struct member *watcher = job->ranks[1];
    oob_lookup(watcher->oob, 1, 2, "load", 0);
    oob_publish(owner, "load", "low", 3, NULL);
    SIM_AWAIT(job->sim, SECOND, answer_says(seen, "low"));
    oob_lookup(watcher->oob, 1, 2, "load", watcher->version);
    assert_int_equal(oob_withdraw(owner, "load", NULL), RH_OK);
    assert_int_equal(oob_withdraw(owner, "load", NULL), RH_NOT_FOUND);
    SIM_AWAIT(job->sim, SECOND, seen->status == RH_NOT_FOUND);
    oob_lookup(watcher->oob, 1, 2, "load", watcher->version);
    oob_publish(owner, "load", "high", 4, NULL);
    SIM_AWAIT(job->sim, SECOND, answer_says(seen, "high"));
    oob_lookup(watcher->oob, 1, 2, "load", watcher->version);
    oob_leave(owner, NEVER);
    SIM_AWAIT(job->sim, SECOND, seen->status == RH_PEER_LEFT);
    assert_int_equal(seen->count, 4);
    job_free(job);
}

static void a_fence_carries_a_withdrawal(void **state)
{
    (void)state;
    struct job *job = job_running(1, 3, 3, "");
    oob_publish(job->ranks[2]->oob, "load", "low", 3, NULL);
    job_fence(job, RH_OK);
    oob_withdraw(job->ranks[2]->oob, "load", NULL);
    job_fence(job, RH_OK);
    oob_lookup(job->ranks[1]->oob, 1, 2, "load", 0);
    sim_run(job->sim, SECOND);
    assert_int_equal(job->ranks[1]->found.count, 0);
    job_free(job);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_arrive_once_and_in_order_though_a_relay_dies_or_stops),
        cmocka_unit_test(a_broadcast_reaches_every_other_rank_in_order_with_the_rest),
        cmocka_unit_test(broadcasts_keep_their_order_though_a_relay_dies),
        cmocka_unit_test(a_broadcast_crosses_each_edge_of_the_tree_about_once),
        cmocka_unit_test(messages_that_go_unanswered_give_a_warning_after_five_seconds),
        cmocka_unit_test(an_unknown_or_lost_target_is_an_error),
        cmocka_unit_test(a_receiver_that_takes_nothing_holds_a_bounded_amount_and_stays_in_the_job),
        cmocka_unit_test(leaving_delivers_what_was_sent_or_says_that_it_could_not),
        cmocka_unit_test(a_watch_sees_every_change_and_the_owners_end),
        cmocka_unit_test(a_fence_carries_a_withdrawal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
