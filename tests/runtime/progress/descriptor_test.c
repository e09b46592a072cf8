/* Loops that sleep on rh_descriptor() alone, so a lost wake-up stops them, and that count their turns, so
 * spinning shows. */
#include "job.h"

#include <event2/event.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { VOLLEYS = 120, BURST = 3, BURST_TAG = TAG + 1 };

static bool is_readable(rh_context *rh, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = rh_descriptor(rh), .events = POLLIN}, 1, timeout_ms) == 1;
}

/* Fails if the descriptor does not come to rest in a few turns. */
static void quieten(rh_context *rh)
{
    for (int turns = 0; is_readable(rh, A_WHILE); turns++) {
        assert_true(turns < 50);
        ok(rh_poll(rh, 0));
    }
}

/* A rally in which each stroke is a burst and a message of some length, and is answered from a callback. */
static struct player {
    rh_context *rh;
    rh_peer other;
    rh_layout buffer;
    uint8_t *data;
    uint32_t strokes;
    int turns;
} players[2];

static void strike(struct player *player)
{
    const size_t lengths[] = {0, COPIED, EAGER, 3 * EAGER};
    rh_layout data = rh_buffer(player->data, lengths[player->strokes % COUNT_OF(lengths)]);
    for (int i = 0; i < BURST; i++)
        must(rh_send(player->rh, player->other, BURST_TAG, NULL, 0, NULL) == RH_OK);
    must(rh_send_with(player->rh, player->other, TAG, &data, NULL, NULL) == RH_OK);
}

static void on_ball(rh_context *rh, const rh_result *result);

static void get_ready(struct player *player)
{
    const rh_op op = {.callback = on_ball, .user = player};
    must(rh_recv_with(player->rh, player->other, TAG, RH_EXACT_TAG, &player->buffer, &op, NULL) == RH_OK);
}

static void on_ball(rh_context *rh, const rh_result *result)
{
    (void)rh;
    struct player *player = result->user;
    must(result->status == RH_OK);
    if (++player->strokes < VOLLEYS)
        get_ready(player);
    strike(player);
}

static void take_turn(struct player *player)
{
    player->turns++;
    must(rh_poll(player->rh, 0) == RH_OK);
}

static void rally(void (*loop)(int number))
{
    start_job(2);
    for (int i = 0; i < 2; i++) {
        players[i] =
            (struct player){rank[i], 1 - i, rh_buffer(zeros(3 * EAGER), 3 * EAGER), zeros(3 * EAGER), 0, 0};
        get_ready(&players[i]);
    }
    strike(&players[0]);
    run_threads(2, loop);
    for (int i = 0; i < 2; i++) {
        quieten(rank[i]);
        assert_in_range(players[i].turns, 1, 50 * VOLLEYS);
    }
}

static void loop_on_epoll(struct player *player, uint32_t events)
{
    struct epoll_event event = {.events = events};
    int epoll = epoll_create1(0);
    must(epoll_ctl(epoll, EPOLL_CTL_ADD, rh_descriptor(player->rh), &event) == 0);
    while (player->strokes < VOLLEYS) {
        must(epoll_wait(epoll, &event, 1, PATIENCE) == 1);
        take_turn(player);
    }
    close(epoll);
}

static void epoll_loop(int number)
{
    loop_on_epoll(&players[number], EPOLLIN);
}

static void on_readable(evutil_socket_t fd, short what, void *player)
{
    (void)fd;
    must(what == EV_READ);
    take_turn(player);
}

static void libevent_loop(int number)
{
    struct player *player = &players[number];
    struct event_base *base = event_base_new();
    struct event *event =
        event_new(base, rh_descriptor(player->rh), EV_READ | EV_PERSIST, on_readable, player);
    must(event_add(event, &(struct timeval){.tv_sec = PATIENCE / 1000}) == 0);
    while (player->strokes < VOLLEYS)
        must(event_base_loop(base, EVLOOP_ONCE) == 0);
    event_free(event);
    event_base_free(base);
}

static void epoll_loop_neither_stalls_nor_spins(void **state)
{
    (void)state;
    rally(epoll_loop);
}

static void libevent_loop_neither_stalls_nor_spins(void **state)
{
    (void)state;
    rally(libevent_loop);
}

static void start_quiet_pair(void)
{
    start_job(2);
    for (int i = 0; i < 30; i++)
        exchange(i % 2, 1 - i % 2);
    quieten(rank[0]);
}

static void what_the_background_thread_took_in_keeps_it_readable(void **state)
{
    (void)state;
    start_quiet_pair();
    rh_request *received;
    ok(rh_recv(rank[0], 1, TAG, RH_EXACT_TAG, NULL, 0, &received));
    ok(rh_send(rank[1], 0, TAG, NULL, 0, NULL));
    ok(rh_flush(rank[1], 0, PATIENCE, NULL));
    assert_true(is_readable(rank[0], 0));
    quieten(rank[0]);
    ok(rh_test(rank[0], received, NULL));
}

static void unread_completion_keeps_it_readable(void **state)
{
    (void)state;
    start_quiet_pair();
    rh_queue *queue;
    rh_layout nothing = rh_buffer(NULL, 0);
    ok(rh_queue_create(rank[0], &queue));
    ok(rh_send_with(rank[0], 1, TAG, &nothing, &(rh_op){.queue = queue}, NULL));
    ok(rh_poll(rank[0], 0));
    assert_true(is_readable(rank[0], 0));
    ok(rh_queue_read(rank[0], queue, &(rh_result){0}, 1, 0, &(size_t){0}));
    quieten(rank[0]);
}

static void events_count_only_for_one_who_reads_them(void **state)
{
    (void)state;
    start_quiet_pair();
    rh_event event;
    while (rh_event_read(rank[0], 0, &event) == RH_OK)
        assert_int_equal(event.kind, RH_EVENT_RAIL_UP);
    ok(rh_peer_abort(rank[0], 1));
    ok(rh_poll(rank[0], 0));
    assert_true(is_readable(rank[0], 0));
    ok(rh_event_read(rank[0], 0, &event));
    assert_true(event.kind == RH_EVENT_PEER_GONE && event.status == RH_PEER_ABORTED);
    quieten(rank[0]);
}

static void thread_that_blocks_in_poll_does_not_use_up_the_wake_up(void **state)
{
    (void)state;
    start_quiet_pair();
    ok(rh_send(rank[1], 0, TAG, NULL, 0, NULL));
    ok(rh_flush(rank[1], 0, PATIENCE, NULL));
    ok(rh_poll(rank[0], PATIENCE));
    assert_true(is_readable(rank[0], 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(epoll_loop_neither_stalls_nor_spins),
        job_test(libevent_loop_neither_stalls_nor_spins),
        job_test(what_the_background_thread_took_in_keeps_it_readable),
        job_test(unread_completion_keeps_it_readable),
        job_test(events_count_only_for_one_who_reads_them),
        job_test(thread_that_blocks_in_poll_does_not_use_up_the_wake_up),
    };
    return run_on_every_link(tests);
}
