#include "cli/check/checker.h"

#include "cli/check/batch.h"
#include "cli/ui/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { LARGEST_MIN = 8 * 1024, LARGEST_MAX = 1024 * 1024, ARENA_PAYLOADS = 8 };
enum { FAULTS_DESCRIBED = 10, POLL_MS = 10 };

/* ---- Setting up ---- */

/* The number of pairs grows with the square of the job's size, so larger jobs use smaller payloads. */
static size_t largest_payload(int ranks)
{
    size_t share = 2 * (size_t)LARGEST_MAX / (size_t)ranks;
    return MIN(MAX(share, (size_t)LARGEST_MIN), (size_t)LARGEST_MAX);
}

static rh_status expose(struct checker *checker, void *base, size_t length, unsigned rights, rh_key *key)
{
    rh_region *region;
    rh_status status = rh_region_create(checker->rh, base, length, rights, &region);
    if (status == RH_OK)
        *key = rh_region_key(region);
    return status;
}

static rh_status allocate_resources(struct checker *checker)
{
    checker->largest = largest_payload(rh_size(checker->rh));
    checker->arena = ARENA_PAYLOADS * checker->largest;
    size_t target_size = sizeof(struct target_memory) + checker->arena;
    checker->pattern = pattern_create(checker->largest);
    checker->send_arena = malloc(checker->arena);
    checker->target = calloc(1, target_size);
    if (!checker->pattern || !checker->send_arena || !checker->target)
        return RH_NO_MEMORY;

    rh_status status =
        expose(checker, checker->pattern, pattern_size(checker->largest), RH_READ, &checker->pattern_key);
    if (status == RH_OK)
        status = expose(checker, checker->target, target_size, RH_READ | RH_WRITE, &checker->target_key);
    if (status == RH_OK)
        status = rh_queue_create(checker->rh, &checker->queue);
    return status == RH_OK ? rh_context_limits(checker->rh, &checker->limits) : status;
}

struct checker *checker_open(int timeout_ms)
{
    struct checker *checker = command_allocate(1, sizeof *checker);
    rh_error why;
    command_require(rh_init(NULL, &checker->rh, &why), why.message);
    checker->rank = rh_rank(checker->rh);
    checker->timeout_ms = timeout_ms;
    rh_status status = allocate_resources(checker);
    if (status == RH_OK)
        return checker;
    command_fail("%s: cannot set up: %s", rh_name(checker->rh), rh_status_text(status));
    checker_close(checker, timeout_ms);
    return NULL;
}

bool checker_close(struct checker *checker, int timeout_ms)
{
    rh_error why;
    rh_status status = rh_finalize(checker->rh, timeout_ms, &why);
    if (status != RH_OK)
        command_fail("%s", why.message);
    free(checker->target);
    free(checker->send_arena);
    free(checker->pattern);
    free(checker);
    return status == RH_OK;
}

/* ---- Faults and failures ---- */

void checker_fault(struct checker *checker, enum counter counter, const char *format, ...)
{
    if (++checker->results.counters[counter] > FAULTS_DESCRIBED)
        return;
    progress_clear(&checker->progress);
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (checker->partner == RH_ALL_PEERS)
        command_fail("%s: %s: %s", rh_name(checker->rh), checker->batch.name, text);
    else
        command_fail("%s: %s from rank %d: %s", rh_name(checker->rh), checker->batch.name,
                     (int)checker->partner, text);
}

bool checker_fail(struct checker *checker, rh_status status, const char *diagnosis)
{
    if (checker->failed)
        return false;
    progress_clear(&checker->progress);
    checker->failed = true;
    checker->results.counters[FAILURES]++;

    rh_error why;
    if (rh_peer_status(checker->rh, checker->partner, &why) != RH_OK)
        diagnosis = why.message;
    char outcome[64];
    if (status == RH_TIMEOUT)
        snprintf(outcome, sizeof outcome, "nothing completed for %g s", checker->timeout_ms / 1e3);
    else
        snprintf(outcome, sizeof outcome, "%s", rh_status_text(status));
    command_fail("%s: %s with rank %d: %s%s%s", rh_name(checker->rh), checker->batch.name,
                 (int)checker->partner, outcome, *diagnosis ? "\n" : "", diagnosis);
    return false;
}

/* ---- Starting and waiting ---- */

void checker_progress(struct checker *checker)
{
    nanos now = clock_now();
    uint64_t *longest = &checker->results.counters[LONGEST_STALL_NS];
    *longest = MAX(*longest, (uint64_t)(now - checker->progress_at));
    checker->progress_at = now;
}

bool checker_started(struct checker *checker, rh_status status)
{
    return status == RH_OK || checker_fail(checker, status, "");
}

/* Lets the library make progress, and returns false if there is no point in waiting any longer. */
static bool poll_or_time_out(struct checker *checker)
{
    rh_poll(checker->rh, POLL_MS);
    if (clock_now() - checker->progress_at > checker->timeout_ms * MILLISECOND)
        return checker_fail(checker, RH_TIMEOUT, "");
    return !checker->failed;
}

bool checker_retry(struct checker *checker, rh_status status)
{
    if (status == RH_BUSY)
        return poll_or_time_out(checker);
    if (checker_started(checker, status))
        checker_progress(checker);
    return false;
}

bool checker_waited(struct checker *checker, rh_status status, const char *diagnosis)
{
    checker_progress(checker);
    /* A message that is too long is wrong data, which its receiver counts. */
    return (status == RH_OK || status == RH_TRUNCATED || checker_fail(checker, status, diagnosis)) &&
           !checker->failed;
}

bool checker_wait(struct checker *checker, rh_request *request, rh_result *result)
{
    result->message[0] = '\0';
    return checker_waited(checker, rh_wait(checker->rh, request, checker->timeout_ms, result),
                          result->message);
}

bool checker_flush(struct checker *checker)
{
    rh_error why = {0};
    return checker_waited(checker, rh_flush(checker->rh, checker->partner, checker->timeout_ms, &why),
                          why.message);
}

bool checker_await_callbacks(struct checker *checker)
{
    rh_poll(checker->rh, 0);
    while (checker->batch.pending && poll_or_time_out(checker))
        continue;
    return !checker->failed;
}

uint64_t checker_step(struct checker *checker)
{
    checker->step_tag += (uint64_t)UINT16_MAX + 1;
    return checker->step_tag;
}

bool checker_swap(struct checker *checker, const void *mine, void *theirs, size_t length)
{
    uint64_t tag = checker_step(checker);
    rh_request *received;
    rh_request *sent = NULL;
    rh_result result;
    if (!checker_started(
            checker, rh_recv(checker->rh, checker->partner, tag, RH_EXACT_TAG, theirs, length, &received)))
        return false;
    while (checker_retry(checker, rh_send(checker->rh, checker->partner, tag, mine, length, &sent)))
        continue;
    if (!checker->failed && checker_wait(checker, sent, &result) && checker_wait(checker, received, &result))
        return true;
    /* Aborting the peer gives the caller its buffers back. */
    rh_peer_abort(checker->rh, checker->partner);
    return false;
}
