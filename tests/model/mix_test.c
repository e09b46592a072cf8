/* SEED and ROUNDS in the environment choose other and longer runs. */
#include "job.h"
#include "model.h"

#include <stdlib.h>

struct world *world;
const uint8_t *noise;
static atomic_int working;

static unsigned from_environment(const char *name, unsigned otherwise)
{
    const char *text = getenv(name);
    return text ? (unsigned)strtoul(text, NULL, 0) : otherwise;
}

/* All sends come before any receive, as a probe waits for its message. */
static void play(struct worker *worker, unsigned round)
{
    for (int i = 0; i < RANKS; i++) {
        messages_send(worker, round, (worker->rank + i) % RANKS);
        if (roll(&worker->dice, 2))
            accesses_start(worker, i);
    }
    for (int i = 0; i < RANKS; i++)
        messages_receive(worker, round, (worker->number / RANKS + i) % RANKS);
    operations_finish(worker);
}

static void work(int number)
{
    struct worker *worker = &world->workers[number];
    worker->number = number;
    worker->rank = number % RANKS;
    worker->rh = rank[worker->rank];
    worker->dice.state = world->seed * WORKERS + (unsigned)number;
    must(rh_queue_create(worker->rh, &worker->queue) == RH_OK);
    for (unsigned round = 0, rounds = from_environment("ROUNDS", 12); round < rounds; round++)
        play(worker, round);
    must(rh_queue_destroy(worker->rh, worker->queue) == RH_OK);

    /* The others may still need this rank's handlers. */
    for (working--; working;)
        rh_poll(worker->rh, A_WHILE);
}

static void leave_in_good_order(int number)
{
    rh_error why;
    if (leave(number, PATIENCE, &why) != RH_OK)
        give_up(why.message, __FILE__, __LINE__);
}

static void run_model(unsigned seed)
{
    world = zeros(sizeof *world);
    world->seed = from_environment("SEED", 0) * 100 + seed;
    noise = pattern(NOISE_STARTS + LENGTH_MAX, seed);
    ok(rh_context_limits(rank[0], &world->limits));
    for (int number = 0; number < RANKS; number++) {
        messages_prepare(number);
        accesses_prepare(number);
    }
    working = WORKERS;
    run_threads(WORKERS, work);
    for (int number = 0; number < RANKS; number++) {
        accesses_check(number);
        gives(RH_TIMEOUT, rh_probe(rank[number], RH_ANY_PEER, 0, RH_ANY_TAG, 0, NULL, NULL));
        assert_int_equal(counters_of(rank[number], RH_ALL_PEERS).bytes_held, 0);
    }
    run_threads(RANKS, leave_in_good_order);
}

static void random_mix_agrees_with_the_model(void **state)
{
    (void)state;
    start_job(RANKS);
    run_model(1);
}

static void random_mix_agrees_in_small_fragments_on_several_rails(void **state)
{
    (void)state;
    start_job(RANKS, "data.eager_limit=2KiB", "data.fragment_size=8KiB", "network.streams=3");
    run_model(2);
}

static void random_mix_agrees_when_credit_and_buffers_are_short(void **state)
{
    (void)state;
    start_job(RANKS, "data.eager_limit=32KiB", "data.receive_budget=1MiB", "pool.cache=64KiB",
              "tcp.send_buffer=16KiB");
    run_model(3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(random_mix_agrees_with_the_model),
        job_test(random_mix_agrees_in_small_fragments_on_several_rails),
        job_test(random_mix_agrees_when_credit_and_buffers_are_short),
    };
    return run_on_every_link(tests);
}
