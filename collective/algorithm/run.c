#include "collective/algorithm/run.h"

#include "base/compiler.h"
#include "collective/algorithm/algorithms.h"

#include <stdlib.h>

enum {
    DIRECT_BLOCK_MIN = 32 << 10, /* with shorter blocks, the many messages cost more than they save */
    BRUCK_BLOCK_MAX = 256,
    FEW_MEMBERS = 4, /* so few can as well talk to each other directly */
};

/* NULL if the opening does it all. Folding doubles what some ranks send, which a direct allreduce avoids. */
static const struct algorithm *choose(const struct run *run)
{
    const struct collective *collective = &run->collective;
    bool many = run->size > FEW_MEMBERS && !collective->uneven;
    if (opening_is_enough(collective, run->size))
        return NULL;
    switch (collective->kind) {
    case COLLECTIVE_REDUCE_SCATTER:
        return &direct_reduction;
    case COLLECTIVE_ALLTOALL:
        return many && collective->length <= BRUCK_BLOCK_MAX ? &bruck_alltoall : &pairwise_alltoall;
    case COLLECTIVE_ALLGATHER:
        return many && collective->length < DIRECT_BLOCK_MIN ? &doubling_allgather : &direct_exchange;
    case COLLECTIVE_GATHER:
    case COLLECTIVE_SCATTER:
        return &direct_exchange;
    default:
        break;
    }
    if (run->size == 1)
        return &direct_exchange;
    bool direct = collective->kind == COLLECTIVE_ALLREDUCE && run->butterfly.pairs &&
                  collective->length / (size_t)run->size >= DIRECT_BLOCK_MIN;
    return direct ? &direct_reduction : &halving_doubling;
}

/* ---- Scratch memory. The largest block is kept, since fresh pages would each cost a fault. ---- */

static void give_scratch(struct run *run)
{
    struct run_env *env = run->env;
    if (run->scratch_size > env->spare_size) {
        if (UNLIKELY(env->spare))
            free(env->spare);
        env->spare = run->scratch;
        env->spare_size = run->scratch_size;
    } else {
        free(run->scratch);
    }
    run->scratch = NULL;
    run->scratch_size = 0;
}

static bool take_scratch(struct run *run, size_t size)
{
    struct run_env *env = run->env;
    if (size <= run->scratch_size)
        return true;
    if (run->scratch)
        give_scratch(run);
    if (size <= env->spare_size) {
        run->scratch = env->spare;
        run->scratch_size = env->spare_size;
        env->spare = NULL;
        env->spare_size = 0;
    } else if ((run->scratch = malloc(size))) {
        run->scratch_size = size;
    }
    return run->scratch;
}

/* ---- Lanes ---- */

/* Takes steps until the lane has to wait, or has nothing left to do. */
static void advance(struct lane *lane)
{
    struct run *run = lane->run;
    while (!lane->pending && run->failure == RH_OK && lane->segment < run->segments) {
        if (lane->due.length)
            reduction_combine(&run->reducer, lane->due.result, lane->due.own, lane->due.received,
                              lane->due.length);
        lane->due.length = 0;
        if (run->algorithm->step(lane)) {
            lane->step++;
        } else {
            lane->segment += run->lane_count;
            lane->step = 0;
        }
    }
    run->busy_lanes -= !lane->pending;
}

static void begin(struct run *run, const struct algorithm *algorithm)
{
    struct plan plan = algorithm->plan(run);
    size_t lanes = MIN(plan.segments, LANES_MAX);
    if (lanes * plan.scratch > SCRATCH_MAX)
        lanes = MAX(SCRATCH_MAX / plan.scratch, 1);
    run->algorithm = algorithm;
    if (UNLIKELY(!take_scratch(run, lanes * plan.scratch))) {
        lane_note_start(&run->lanes[0], RH_ANY_PEER, RH_NO_MEMORY);
        return;
    }
    run->segments = plan.segments;
    run->lane_count = lanes;
    run->busy_lanes = lanes;
    for (size_t i = 0; i < lanes; i++) {
        struct lane *lane = &run->lanes[i];
        lane->segment = i;
        lane->step = 0;
        lane->scratch = plan.scratch ? run->scratch + i * plan.scratch : NULL;
        lane->due.length = 0;
        advance(lane);
    }
}

static void go_on(struct run *run)
{
    if (run_is_busy(run))
        return;
    const struct algorithm *rest = run->algorithm == &opening && !run->differs ? choose(run) : NULL;
    if (rest && run->failure == RH_OK)
        begin(run, rest);
    if (!run_is_busy(run))
        give_scratch(run);
}

void run_init(struct run *run, struct run_env *env, uint64_t id, const rh_peer *peers, int rank, int size)
{
    *run =
        (struct run){.env = env, .peers = peers, .rank = rank, .size = size, .butterfly = butterfly_of(size)};
    for (size_t i = 0; i < LANES_MAX; i++)
        run->lanes[i] = (struct lane){.run = run, .tag = id | i};
}

void run_start(struct run *run, const struct collective *collective, uint64_t signature)
{
    run->collective = *collective;
    run->reducer = (struct reducer){collective->type, collective->reduction, run->env->instructions};
    run->signature = signature;
    run->differs = false;
    begin(run, &opening);
    go_on(run);
}

void run_resolve(struct run *run, const char *uri, rh_peer *peer)
{
    const struct transport *transport = &run->env->transport;
    struct lane *lane = &run->lanes[0];
    run->algorithm = NULL;
    run->segments = 0;
    lane_note_start(lane, RH_ANY_PEER, transport->resolve(transport->user, lane, uri, peer));
    run->busy_lanes = lane->pending;
}

void run_end_transfer(struct lane *lane, rh_peer peer, rh_status status)
{
    lane_note_start(lane, peer, status);
    if (--lane->pending)
        return;
    advance(lane);
    go_on(lane->run);
}

void run_stop(struct run *run)
{
    const struct transport *transport = &run->env->transport;
    lane_note_start(&run->lanes[0], RH_ANY_PEER, RH_CANCELLED);
    transport->cancel(transport->user, run->lanes[0].tag, TAG_OF_TEAM);
}

bool run_is_opening(const struct run *run)
{
    return run_is_busy(run) && run->algorithm == &opening;
}

bool run_talks_to(const struct run *run, int rank)
{
    const struct algorithm *rest = run->algorithm == &opening ? choose(run) : run->algorithm;
    return rest && rest->talks_to && rest->talks_to(run, rank);
}

void run_free(struct run *run)
{
    free(run->scratch);
}

void run_env_free(struct run_env *env)
{
    free(env->spare);
}
