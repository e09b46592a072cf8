#include "cli/check/collectives.h"

#include "base/hash.h"
#include "cli/ui/command.h"

#include <inttypes.h>
#include <string.h>

enum kind { BROADCAST, REDUCE, ALLREDUCE, GATHER, ALLGATHER, SCATTER, REDUCE_SCATTER, ALLTOALL, KINDS };

enum { LENGTHS = 3 };

/* A round runs each kind once. All of its buffers have a block for each rank. */
struct round {
    struct checker *checker;
    rh_team *team;
    uint32_t number;
    int size;
    int root;
    size_t count; /* of a block */
    uint32_t *input;
    uint32_t *output;
    bool has_met; /* The first barrier has ended. Only byte order can make that one mismatch. */
};

/* Rank r's input is r + 1 times this, so that a sum is easy to foresee. */
static uint32_t element(const struct round *round, int block, size_t index)
{
    return (uint32_t)hash_add(round->number, (size_t)block * round->count + index);
}

static rh_status start(const struct round *round, enum kind kind, rh_request **request)
{
    rh_context *rh = round->checker->rh;
    rh_team *team = round->team;
    const uint32_t *in = round->input;
    uint32_t *out = round->output;
    size_t all = round->count * (size_t)round->size;
    const rh_op op = {.flags = round->number % 2 ? RH_UNIFORM : 0};
    if (kind == BROADCAST && round->checker->rank == round->root)
        memcpy(out, in, all * sizeof *out);
    switch (kind) {
    case BROADCAST:
        return rh_broadcast(rh, team, out, all, RH_UINT32, round->root, &op, request);
    case REDUCE:
        return rh_reduce(rh, team, in, out, all, RH_UINT32, RH_SUM, round->root, &op, request);
    case ALLREDUCE:
        return rh_allreduce(rh, team, in, out, all, RH_UINT32, RH_SUM, &op, request);
    case GATHER:
        return rh_gather(rh, team, in, out, round->count, RH_UINT32, round->root, &op, request);
    case ALLGATHER:
        return rh_allgather(rh, team, in, out, round->count, RH_UINT32, &op, request);
    case SCATTER:
        return rh_scatter(rh, team, in, out, round->count, RH_UINT32, round->root, &op, request);
    case REDUCE_SCATTER:
        return rh_reduce_scatter(rh, team, in, out, round->count, RH_UINT32, RH_SUM, &op, request);
    default:
        return rh_alltoall(rh, team, in, out, round->count, RH_UINT32, &op, request);
    }
}

/* Whether a block of the output is right. */
static bool holds(const struct round *round, enum kind kind, int block)
{
    int rank = round->checker->rank;
    uint32_t factor = (uint32_t)(kind == BROADCAST || kind == SCATTER ? round->root : block) + 1;
    if (kind == REDUCE || kind == ALLREDUCE || kind == REDUCE_SCATTER)
        factor = (uint32_t)((uint64_t)round->size * ((uint64_t)round->size + 1) / 2);
    int source = kind >= SCATTER ? rank : block;
    if (kind == GATHER || kind == ALLGATHER)
        source = 0;
    for (size_t i = 0; i < round->count; i++)
        if (round->output[(size_t)block * round->count + i] != factor * element(round, source, i))
            return false;
    return true;
}

static void verify(const struct round *round, enum kind kind)
{
    static const char *const names[KINDS] = {"broadcast", "reduce",  "allreduce",      "gather",
                                             "allgather", "scatter", "reduce-scatter", "alltoall"};
    struct checker *checker = round->checker;
    int blocks = kind == SCATTER || kind == REDUCE_SCATTER ? 1 : round->size;
    if ((kind == REDUCE || kind == GATHER) && checker->rank != round->root)
        return;
    checker->results.counters[OPERATIONS]++;
    checker->results.counters[BYTES] += (size_t)blocks * round->count * sizeof(uint32_t);
    checker->batch.name = names[kind];
    checker->partner = RH_ALL_PEERS;
    for (int block = 0; block < blocks; block++) {
        if (!holds(round, kind, block)) {
            checker_fault(checker, CORRUPT, "block %d of %zu elements is wrong", block, round->count);
            return;
        }
    }
}

/* A revocation reaches every rank, and after a failure in a pair it is no news. */
static bool finish(const struct round *round, rh_status status, rh_request *const *request)
{
    struct checker *checker = round->checker;
    rh_result result = {0};
    if (status == RH_OK)
        status = rh_wait(checker->rh, *request, checker->timeout_ms, &result);
    checker_progress(checker);
    if (status == RH_OK)
        return true;
    if (status == RH_MISMATCH && !round->has_met) {
        progress_clear(&checker->progress);
        if (checker->rank == 0)
            command_fail("collectives are left out, since the ranks differ in byte order");
        return false;
    }
    if (status == RH_TIMEOUT)
        rh_cancel(checker->rh, *request);
    if (checker->results.counters[FAILURES] || (status == RH_REVOKED && checker->rank != 0))
        return false;
    checker->results.counters[FAILURES]++;
    progress_clear(&checker->progress);
    command_fail("%s: collectives: %s", rh_name(checker->rh),
                 *result.message ? result.message : rh_status_text(status));
    return false;
}

static bool run_round(struct round *round)
{
    struct checker *checker = round->checker;
    size_t most = checker->arena / sizeof(uint32_t) / (size_t)round->size;
    size_t counts[LENGTHS] = {MIN(most, 1), most / 100, most};
    round->count = counts[round->number % LENGTHS];
    round->root = (int)(round->number % (uint32_t)round->size);
    for (int block = 0; block < round->size; block++)
        for (size_t i = 0; i < round->count; i++)
            round->input[(size_t)block * round->count + i] =
                ((uint32_t)checker->rank + 1) * element(round, block, i);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        rh_request *request = NULL;
        memset(round->output, 0, (size_t)round->size * round->count * sizeof *round->output);
        if (!finish(round, start(round, kind, &request), &request))
            return false;
        verify(round, kind);
    }
    return true;
}

/* The barrier ends once every rank is done with its pairs, and so with the others' arenas. */
void collectives_check(struct checker *checker, nanos deadline)
{
    rh_context *rh = checker->rh;
    struct round round = {.checker = checker,
                          .size = rh_size(rh),
                          .input = (uint32_t *)(void *)checker->send_arena,
                          .output = (uint32_t *)(void *)checker->target->bytes};
    rh_request *request = NULL;
    rh_status status = rh_team_of_job(rh, &round.team);
    if (!finish(&round, status == RH_OK ? rh_barrier(rh, round.team, NULL, &request) : status, &request))
        return;
    round.has_met = true;
    uint32_t *more = round.output;
    do {
        progress_show(&checker->progress, "checking: %.0f s left, collectives, %" PRIu64 " operations here",
                      clock_seconds(MAX(deadline - clock_now(), 0)), checker->results.counters[OPERATIONS]);
        if (!run_round(&round))
            return;
        *more = ++round.number < LENGTHS || clock_now() < deadline;
    } while (finish(&round, rh_allreduce(rh, round.team, more, more, 1, RH_UINT32, RH_MIN, NULL, &request),
                    &request) &&
             *more);
}
