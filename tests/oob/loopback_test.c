/* The control plane on real sockets: several ranks on one loop. */
#include "base/error.h"
#include "oob/oob.h"

#include <event2/event.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { RANKS = 7 };

struct rank {
    struct settings settings;
    struct logger log;
    struct oob *oob;
    rh_error joined;
    int joins, fences, leaves, answers, rails, final_statuses;
    rh_status final_status;
    char value[32];
    struct channel channels[RANKS];
};

struct job {
    struct event_base *loop;
    struct event *tick;
    struct rank ranks[RANKS];
};

static void on_joined(void *user, const rh_error *why)
{
    struct rank *rank = user;
    rank->joined = *why;
    rank->joins++;
}

static void on_fenced(void *user, const rh_error *why)
{
    assert_string_equal(why->message, "");
    ((struct rank *)user)->fences++;
}

static void on_left(void *user, const rh_error *why)
{
    assert_int_equal(why->status, RH_OK);
    ((struct rank *)user)->leaves++;
}

static void on_found(void *user, uint64_t request_id, struct oob_value value, const rh_error *why)
{
    (void)request_id;
    struct rank *rank = user;
    assert_int_equal(why->status, RH_OK);
    snprintf(rank->value, sizeof rank->value, "%.*s", (int)value.length, (const char *)value.data);
    rank->answers++;
}

static void on_rail(void *user, rh_peer peer, struct channel *channel)
{
    struct rank *rank = user;
    assert_int_equal(rank->channels[peer].path.rail_id, 0);
    rank->channels[peer] = *channel;
    rank->rails++;
}

static void on_path_dead(void *user, rh_peer peer, const char *why)
{
    (void)user;
    fail_msg("rank %d: %s", (int)peer, why);
}

static void on_gone(void *user, rh_peer peer, const rh_error *why)
{
    (void)peer;
    struct rank *rank = user;
    rank->final_status = why->status;
    rank->final_statuses++;
}

static void on_short(void *user)
{
    (void)user;
    fail();
}

static void on_tick(evutil_socket_t fd, short events, void *user)
{
    (void)fd;
    (void)events;
    (void)user;
}

static void await(struct job *job, const int *counter, int count)
{
    for (nanos deadline = clock_now() + 30 * SECOND; *counter < count && clock_now() < deadline;)
        event_base_loop(job->loop, EVLOOP_ONCE);
    assert_int_equal(*counter, count);
}

static void open_rank(struct job *job, int number)
{
    struct rank *rank = &job->ranks[number];
    char own[32];
    snprintf(own, sizeof own, "rank=%d", number);
    const char *settings[] = {own,         "size=7", "job=train", "tree.radix=2", "network.include=lo",
                              "links=tcp", NULL};
    rh_error why;
    assert_int_equal(
        settings_load(&rank->settings, &(rh_options){.flags = RH_NO_ENVIRONMENT, .settings = settings}, &why),
        RH_OK);
    rank->log.level = RH_LOG_WARN;
    struct oob_setup setup = {.loop = job->loop, .settings = &rank->settings, .log = &rank->log};
    setup.callbacks = (struct oob_callbacks){
        .user = rank,
        .joined = on_joined,
        .fenced = on_fenced,
        .left = on_left,
        .found = on_found,
        .rail_ready = on_rail,
        .path_dead = on_path_dead,
        .peer_gone = on_gone,
        .descriptors_short = on_short,
    };
    if (oob_open(&setup, &rank->oob, &why) != RH_OK)
        fail_msg("%s", why.message);
}

static void close_rank(struct rank *rank)
{
    oob_close(rank->oob);
    rank->oob = NULL;
    for (int peer = 0; peer < RANKS; peer++)
        if (rank->channels[peer].path.rail_id)
            channel_close(&rank->channels[peer]);
}

/* Rank 0 is called by name, so that the resolver has a part. */
static int start_job(void **state)
{
    struct job *job = *state = calloc(1, sizeof *job);
    job->loop = event_base_new();
    job->tick = event_new(job->loop, -1, EV_PERSIST, on_tick, NULL);
    event_add(job->tick, &(struct timeval){.tv_sec = 1});
    for (int i = 0; i < RANKS; i++)
        open_rank(job, i);
    const char *uri = oob_identity(job->ranks[0].oob)->uri;
    char by_name[64];
    snprintf(by_name, sizeof by_name, "localhost%s", strrchr(uri, ':'));
    for (int i = RANKS - 1; i >= 0; i--)
        oob_join(job->ranks[i].oob, i % 2 ? uri : by_name);
    for (int i = 0; i < RANKS; i++) {
        await(job, &job->ranks[i].joins, 1);
        assert_string_equal(job->ranks[i].joined.message, "");
    }
    return 0;
}

static int end_job(void **state)
{
    struct job *job = *state;
    for (int i = 0; i < RANKS; i++) {
        close_rank(&job->ranks[i]);
        settings_free(&job->ranks[i].settings);
    }
    event_free(job->tick);
    event_base_free(job->loop);
    free(job);
    return 0;
}

static void ranks_that_all_dial_at_once_get_one_rail_a_pair(void **state)
{
    struct job *job = *state;
    for (int i = 0; i < RANKS; i++)
        for (int peer = 0; peer < RANKS; peer++)
            oob_want_rails(job->ranks[i].oob, peer, clock_now());
    for (int i = 0; i < RANKS; i++)
        await(job, &job->ranks[i].rails, RANKS - 1);
    for (int i = 0; i < RANKS; i++) {
        for (int peer = 0; peer < i; peer++) {
            const struct path *one = &job->ranks[i].channels[peer].path;
            const struct path *other = &job->ranks[peer].channels[i].path;
            assert_int_equal(one->rail_id, other->rail_id);
            assert_string_equal(one->local, other->remote);
            assert_string_equal(one->interface, "lo");
            assert_true(one->same_host);
        }
    }
    assert_int_equal(oob_host_load(job->ranks[3].oob).ranks, RANKS);
}

static void values_come_by_lookup_and_by_fence(void **state)
{
    struct job *job = *state;
    oob_lookup(job->ranks[3].oob, 1, 6, "colour", 0);
    assert_int_equal(oob_publish(job->ranks[6].oob, "colour", "green", 5, NULL), RH_OK);
    await(job, &job->ranks[3].answers, 1);
    assert_string_equal(job->ranks[3].value, "green");

    for (int i = 0; i < RANKS; i++)
        oob_fence(job->ranks[i].oob);
    for (int i = 0; i < RANKS; i++)
        await(job, &job->ranks[i].fences, 1);
    oob_lookup(job->ranks[4].oob, 1, 6, "colour", 0);
    assert_string_equal(job->ranks[4].value, "green");
}

static void a_root_that_closes_without_leaving_is_lost(void **state)
{
    struct job *job = *state;
    close_rank(&job->ranks[0]);
    for (int i = 1; i < RANKS; i++) {
        await(job, &job->ranks[i].final_statuses, 1);
        assert_int_equal(job->ranks[i].final_status, RH_PEER_LOST);
    }
}

static void ranks_leave_one_by_one_from_the_top(void **state)
{
    struct job *job = *state;
    for (int i = 0; i < RANKS; i++) {
        oob_leave(job->ranks[i].oob, NEVER);
        await(job, &job->ranks[i].leaves, 1);
        close_rank(&job->ranks[i]);
        for (int other = i + 1; other < RANKS; other++) {
            await(job, &job->ranks[other].final_statuses, i + 1);
            assert_int_equal(job->ranks[other].final_status, RH_PEER_LEFT);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(ranks_that_all_dial_at_once_get_one_rail_a_pair, start_job, end_job),
        cmocka_unit_test_setup_teardown(values_come_by_lookup_and_by_fence, start_job, end_job),
        cmocka_unit_test_setup_teardown(a_root_that_closes_without_leaving_is_lost, start_job, end_job),
        cmocka_unit_test_setup_teardown(ranks_leave_one_by_one_from_the_top, start_job, end_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
