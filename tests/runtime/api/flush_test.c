/* What a flush reports, and to which thread. */
#include "job.h"

#include <signal.h>

static rh_status outcome;

static void flush_peer(int number)
{
    (void)number;
    outcome = rh_flush(rank[0], 1, PATIENCE, NULL);
}

static rh_status flush_on_another_thread(void)
{
    run_threads(1, flush_peer);
    return outcome;
}

static void put_nowhere(size_t length)
{
    ok(rh_put(rank[0], 1, rh_region_key(NULL), 0, zeros(length), length, NULL));
}

static void refusal_reaches_its_own_thread_whoever_flushes_first(void **state)
{
    (void)state;
    start_job(2);
    for (size_t length = 1; length <= LARGE; length += LARGE - 1) {
        put_nowhere(length);
        gives(RH_REFUSED, flush_on_another_thread());
        ok(flush_on_another_thread());
        gives(RH_REFUSED, rh_flush(rank[0], length == 1 ? 1 : RH_ALL_PEERS, PATIENCE, NULL));
        ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    }
}

static void put_nowhere_and_flush(int number)
{
    must(rh_put(rank[0], 1, rh_region_key(NULL), 0, "x", 1, NULL) == RH_OK);
    flush_peer(number);
}

static void refusal_spares_a_thread_whose_puts_are_confirmed(void **state)
{
    (void)state;
    start_job(2);
    ok(rh_put(rank[0], 1, offer(rank[1], zeros(1), 1, RH_WRITE), 0, "x", 1, NULL));
    ok(flush_on_another_thread());
    run_threads(1, put_nowhere_and_flush);
    gives(RH_REFUSED, outcome);
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    ok(leave(0, PATIENCE, NULL));
}

static void finalize_reports_a_refusal_that_only_another_thread_has_heard_of(void **state)
{
    (void)state;
    start_job(2);
    put_nowhere(1);
    gives(RH_REFUSED, flush_on_another_thread());
    gives(RH_REFUSED, leave(0, PATIENCE, NULL));
}

static void kill_peer(void)
{
    signal_child(SIGKILL);
    poll_until(rank[0], rh_peer_status(rank[0], 1, NULL) != RH_OK);
}

static void finalize_reports_a_get_that_died_with_its_peer(void **state)
{
    (void)state;
    rh_key key = start_job_with_child(8);
    stop_child();
    ok(rh_get(rank[0], 1, key, 0, zeros(8), 8, NULL));
    kill_peer();
    gives(RH_PEER_LOST, leave(0, PATIENCE, NULL));
}

static void flush_keeps_failing_for_a_dead_peer_until_it_is_removed(void **state)
{
    (void)state;
    rh_error why;
    start_job_with_child(8);
    stop_child();
    ok(rh_send(rank[0], 1, TAG, "x", 1, NULL));
    kill_peer();
    for (int i = 0; i < 2; i++) {
        gives(RH_PEER_LOST, flush_on_another_thread());
        gives(RH_PEER_LOST, rh_flush(rank[0], RH_ALL_PEERS, PATIENCE, &why));
        assert_says(why.message, "test.1");
    }
    ok(rh_put(rank[0], 0, rh_region_key(NULL), 0, "x", 1, NULL));
    gives(RH_REFUSED, rh_flush(rank[0], RH_ALL_PEERS, PATIENCE, NULL));
    ok(rh_peer_remove(rank[0], 1));
    ok(rh_flush(rank[0], RH_ALL_PEERS, PATIENCE, NULL));
}

static void flush_succeeds_for_a_dead_peer_that_had_everything(void **state)
{
    (void)state;
    rh_key key = start_job_with_child(8);
    ok(rh_put(rank[0], 1, key, 0, "x", 1, NULL));
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
    kill_peer();
    ok(rh_flush(rank[0], 1, PATIENCE, NULL));
}

static void flush_covers_the_notification_of_a_long_put(void **state)
{
    (void)state;
    start_job(2);
    rh_layout data = rh_buffer(zeros(EAGER), EAGER);
    rh_remote target = rh_remote_range(offer(rank[1], zeros(EAGER), EAGER, RH_WRITE), 0, EAGER);
    for (uint64_t count = 1; count <= 50; count++) {
        ok(rh_put_with(rank[0], 1, &target, &data, &(rh_op){.flags = RH_NOTIFY, .notify_tag = TAG}, NULL));
        ok(rh_flush(rank[0], 1, PATIENCE, NULL));
        assert_int_equal(counters_of(rank[1], 0).messages_received, count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(refusal_reaches_its_own_thread_whoever_flushes_first),
        job_test(refusal_spares_a_thread_whose_puts_are_confirmed),
        job_test(finalize_reports_a_refusal_that_only_another_thread_has_heard_of),
        job_test(finalize_reports_a_get_that_died_with_its_peer),
        job_test(flush_keeps_failing_for_a_dead_peer_until_it_is_removed),
        job_test(flush_succeeds_for_a_dead_peer_that_had_everything),
        job_test(flush_covers_the_notification_of_a_long_put),
    };
    return run_on_every_link(tests);
}
