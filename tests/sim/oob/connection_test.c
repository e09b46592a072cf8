/* What connection.h promises, on every control transport. Datagrams are lost, doubled and reordered. */
#include "ends.h"

#include <errno.h>

enum { MIB = 1024 * 1024, TRANSPORTS = 3 };

static const struct sim_weather rough = {.lost = 10, .doubled = 10, .reordered = 25, .delay = MILLISECOND};

/* The seed also chooses the transport, the MTUs and the cipher. */
static struct ends *connected(uint64_t seed, struct sim_weather weather)
{
    static const size_t mtus[] = {256, 1024, 1232, 4096, 9000};
    struct ends_plan info = {.transport = (enum control_transport)(seed % TRANSPORTS),
                             .mtus = {mtus[seed % 5], mtus[seed / 5 % 5]},
                             .greeting_bytes = seed % 7 ? 100 : 5000,
                             .encrypt = seed % 2,
                             .weather = weather};
    return ends_connect(ends_new(seed, &info));
}

static void send_some(struct end *end, int count)
{
    struct sim *sim = end->ends->sim;
    for (int i = 0; i < count; i++)
        end_send(end, sim_random(sim, (uint64_t)1 << sim_random(sim, 16)));
}

static void talk(uint64_t seed)
{
    struct sim_weather weather = rough;
    weather.lost = (unsigned)(seed % 31);
    weather.delay = (nanos)(1 + seed % 11) * (seed % 4 ? 100 * MICROSECOND : 3 * MILLISECOND);
    struct ends *ends = connected(seed, weather);
    for (int round = 0; round < 6; round++) {
        send_some(sim_random(ends->sim, 2) ? &ends->dialler : &ends->callee, 4);
        sim_run(ends->sim, (nanos)sim_random(ends->sim, 2 * MILLISECOND));
    }
    ends_settle(ends, 60 * SECOND);
    sim_run(ends->sim, SECOND);
    ends_settle(ends, 0);
    SIM_CHECK(ends->sim, !ends->dialler.ended && !ends->callee.ended && !ends->dialler.connection->backlog);
    ends_free(ends);
}

static void messages_arrive_once_and_in_order_both_ways(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(600), talk);
}

static void send_every_size(uint64_t seed)
{
    struct ends *ends = ends_connect(
        ends_new(seed, &(struct ends_plan){.transport = (enum control_transport)(seed % TRANSPORTS),
                                           .weather = rough}));
    size_t room = 1024 - SEALED_OVERHEAD;
    const size_t sizes[] = {0, 1, room - 1, room, room + 1, 2 * room, 2 * room + 1, 65536, 16 * MIB, 0};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        end_send(&ends->dialler, sizes[i]);
    ends_settle(ends, 20 * SECOND);
    ends_free(ends);
}

static void so_do_those_from_0_bytes_to_16_mib(void **state)
{
    (void)state;
    sim_for_seeds(TRANSPORTS, send_every_size);
}

static void close_one(uint64_t seed)
{
    struct ends *ends = connected(seed, rough);
    struct end *closer = seed / TRANSPORTS % 2 ? &ends->dialler : &ends->callee;
    struct end *other = closer == &ends->dialler ? &ends->callee : &ends->dialler;
    send_some(closer, 8);
    end_close(closer);
    ends_settle(ends, 10 * SECOND);
    SIM_AWAIT(ends->sim, 2 * SECOND, other->ended);
    SIM_CHECK(ends->sim, other->error == 0 && !closer->ended);
    SIM_AWAIT(ends->sim, 2 * SECOND, list_empty(&closer->connections) && list_empty(&other->connections));
    ends_free(ends);
}

static void closing_delivers_what_was_sent_and_then_tells_the_peer(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(120), close_one);
}

static void close_both(uint64_t seed)
{
    struct ends *ends = connected(seed, rough);
    send_some(&ends->dialler, 8);
    send_some(&ends->callee, 8);
    end_close(&ends->dialler);
    end_close(&ends->callee);
    SIM_AWAIT(ends->sim, 10 * SECOND,
              list_empty(&ends->dialler.connections) && list_empty(&ends->callee.connections));
    ends_free(ends);
}

static void two_that_close_at_once_do_not_wait_for_each_other(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(60), close_both);
}

static void lose_peer(uint64_t seed)
{
    struct ends *ends = connected(seed, (struct sim_weather){0});
    bool crash = seed / TRANSPORTS % 2;
    end_exit(&ends->callee, crash);
    SIM_AWAIT(ends->sim, crash ? ENDS_PATIENCE + MILLISECOND : MILLISECOND, ends->dialler.ended);
    ends_free(ends);
}

static void the_end_of_a_process_ends_its_connections(void **state)
{
    (void)state;
    sim_for_seeds(2 * TRANSPORTS, lose_peer);
}

static void cut(uint64_t seed)
{
    struct ends *ends = connected(seed, rough);
    sim_run(ends->sim, 100 * SECOND);
    sim_drop(ends->callee.host, NULL, true);
    send_some(&ends->dialler, 4);
    sim_run(ends->sim, ENDS_PATIENCE / 4);
    sim_drop(ends->callee.host, NULL, false);
    ends_settle(ends, 10 * SECOND);

    sim_drop(ends->callee.host, NULL, true);
    SIM_AWAIT(ends->sim, ENDS_PATIENCE + SECOND, ends->dialler.ended && ends->callee.ended);
    SIM_CHECK(ends->sim, ends->dialler.error == ETIMEDOUT && ends->callee.error == ETIMEDOUT);
    ends_free(ends);
}

static void idleness_and_a_short_cut_are_survived_and_a_long_cut_is_noticed_at_both_ends(void **state)
{
    (void)state;
    sim_for_seeds(SIM_SEEDS_OF(60), cut);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_arrive_once_and_in_order_both_ways),
        cmocka_unit_test(so_do_those_from_0_bytes_to_16_mib),
        cmocka_unit_test(closing_delivers_what_was_sent_and_then_tells_the_peer),
        cmocka_unit_test(two_that_close_at_once_do_not_wait_for_each_other),
        cmocka_unit_test(the_end_of_a_process_ends_its_connections),
        cmocka_unit_test(idleness_and_a_short_cut_are_survived_and_a_long_cut_is_noticed_at_both_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
