#include "cli/check/schedule.h"

#include "cli/check/tests.h"
#include "cli/ui/command.h"

#include <inttypes.h>
#include <stdlib.h>

enum intent { INTENT_MORE, INTENT_LAST, INTENT_HALT /* Something has failed, so all should stop. */ };

struct pair_header {
    rh_key pattern;
    rh_key target;
    uint8_t intent;
};

struct schedule {
    struct checker *checker;
    nanos deadline;
    bool halting;
    bool *finished; /* It has an entry for each peer. */
    int unfinished;
};

/* The large batches alternate with those that wait for round trips, to keep the links loaded. */
static test_fn *const tests[] = {
    test_small_messages, test_large_messages, test_shaped_messages, test_large_puts,
    test_probes,         test_handlers,       test_large_gets,      test_matching,
    test_notified_puts,  test_atomics,        test_shaped_gets,
};

static void turn_to(struct checker *checker, rh_peer partner, uint32_t sweep)
{
    checker->partner = partner;
    checker->step_tag = TAG_TRAFFIC | (uint64_t)sweep << 32;
    checker->failed = false;
    checker->batch.name = "key exchange";
}

static void finish_pair(struct schedule *schedule, rh_peer partner)
{
    schedule->finished[partner] = true;
    schedule->unfinished--;
}

/* Aborting gives back every buffer, and tells the partner. The resulting completions are dropped. */
static void abandon_partner(struct schedule *schedule)
{
    struct checker *checker = schedule->checker;
    rh_peer_abort(checker->rh, checker->partner);
    rh_poll(checker->rh, 0);
    rh_result dropped;
    for (size_t count; rh_queue_read(checker->rh, checker->queue, &dropped, 1, 0, &count) == RH_OK;)
        continue;
    schedule->halting = true;
    finish_pair(schedule, checker->partner);
}

static enum intent my_intent(const struct schedule *schedule, uint32_t sweep)
{
    const struct checker *checker = schedule->checker;
    if (schedule->halting)
        return INTENT_HALT;
    /* A rank that kept pairing with itself would leave the links idle. */
    bool enough = checker->partner == checker->rank && rh_size(checker->rh) > 1;
    return sweep > 0 && (enough || clock_now() >= schedule->deadline) ? INTENT_LAST : INTENT_MORE;
}

static bool run_pairing(struct schedule *schedule, uint32_t sweep)
{
    struct checker *checker = schedule->checker;
    struct pair_header mine = {checker->pattern_key, checker->target_key,
                               (uint8_t)my_intent(schedule, sweep)};
    struct pair_header theirs;
    if (!checker_swap(checker, &mine, &theirs, sizeof mine))
        return false;
    schedule->halting |= theirs.intent == INTENT_HALT;
    if (mine.intent != INTENT_MORE || theirs.intent != INTENT_MORE) {
        finish_pair(schedule, checker->partner);
        return true;
    }
    checker->partner_pattern = theirs.pattern;
    checker->partner_target = theirs.target;
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        if (!tests[i](checker))
            return false;
    /* The next partner may use the target memory only when this one is done with it. */
    checker->batch.name = "barrier";
    return checker_swap(checker, NULL, NULL, 0);
}

/* Each test receives all of its messages, so any that is left has arrived twice. */
static void count_leftovers(struct checker *checker)
{
    checker->batch.name = "messages";
    rh_claim *claim;
    rh_result result;
    while (rh_probe(checker->rh, RH_ANY_PEER, TAG_TRAFFIC, TAG_TRAFFIC, 0, &claim, &result) == RH_OK) {
        checker->partner = result.peer;
        if (rh_peer_status(checker->rh, result.peer, NULL) == RH_OK)
            checker_fault(checker, DUPLICATED, "one was left over at the end");
        rh_recv_claimed(checker->rh, claim, NULL, NULL, NULL);
    }
}

static void run_sweep(struct schedule *schedule, uint32_t sweep)
{
    struct checker *checker = schedule->checker;
    int size = rh_size(checker->rh);
    for (int round = 0; round < size; round++) {
        rh_peer partner = (round - checker->rank + size) % size;
        if (schedule->finished[partner])
            continue;
        progress_show(&checker->progress,
                      "checking: %.0f s left, partner %d of %d, %" PRIu64 " operations here",
                      clock_seconds(MAX(schedule->deadline - clock_now(), 0)), round + 1, size,
                      checker->results.counters[OPERATIONS]);
        turn_to(checker, partner, sweep);
        if (!run_pairing(schedule, sweep))
            abandon_partner(schedule);
    }
}

void schedule_run(struct checker *checker, nanos deadline)
{
    int size = rh_size(checker->rh);
    struct schedule schedule = {.checker = checker,
                                .deadline = deadline,
                                .finished = command_allocate((unsigned)size, sizeof(bool)),
                                .unfinished = size};
    checker->progress_at = clock_now();
    for (uint32_t sweep = 0; schedule.unfinished; sweep++)
        run_sweep(&schedule, sweep);
    count_leftovers(checker);
    free(schedule.finished);
}
