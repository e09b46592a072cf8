/* These tests run batches of puts, gets and atomics, with every kind of completion. */
#include "cli/check/batch.h"
#include "cli/check/tests.h"

#include <inttypes.h>

enum { SHAPED_COUNT = SHAPES * SHAPES, QUEUE_READ_MAX = 4, ADDITIONS = 32 };

/* ---- Puts ---- */

/* Finds where a payload goes in the target's memory. Both sides compute the same place. */
static void place_in_target(struct checker *checker, struct buffer *buffer, unsigned number, size_t length)
{
    batch_place(checker, buffer, checker->target->bytes, number, number, length);
}

static void accept_put(struct checker *checker, unsigned number)
{
    struct buffer written;
    size_t length = batch_incoming(checker, number).length;
    place_in_target(checker, &written, number % checker->batch.count, length);
    batch_accept(checker, number, &written, length);
}

static rh_status put_plain(struct checker *checker, unsigned number, struct buffer *buffer)
{
    struct buffer written;
    place_in_target(checker, &written, number, buffer->layout.length);
    uint64_t offset = (uint64_t)((uint8_t *)written.layout.base - (uint8_t *)checker->target);
    return rh_put(checker->rh, checker->partner, checker->partner_target, offset, buffer->layout.base,
                  buffer->layout.length, &buffer->request);
}

/* The put has no request; a flush completes it. */
static rh_status put_notified(struct checker *checker, unsigned number, struct buffer *buffer)
{
    struct buffer written;
    rh_extent extents[BUFFER_PIECES];
    place_in_target(checker, &written, number, batch_outgoing(checker, number).length);
    rh_remote remote = buffer_remote(&written, checker->partner_target, (uint8_t *)checker->target, extents);
    rh_op op = {.flags = RH_NOTIFY, .notify_tag = checker->batch.tag | NUMBER_HANDLED, .immediate = number};
    return rh_put_with(checker->rh, checker->partner, &remote, &buffer->layout, &op, NULL);
}

/* The partner must first be done with its memory. The end marker is sent when the puts are complete. */
static bool exchange_puts(struct checker *checker,
                          rh_status (*put)(struct checker *, unsigned, struct buffer *))
{
    if (!checker_swap(checker, NULL, NULL, 0))
        return false;
    for (unsigned number = 0; number < checker->batch.count && !checker->failed; number++) {
        struct buffer *buffer = batch_pack(checker, number);
        while (checker_retry(checker, put(checker, number, buffer)))
            continue;
    }
    return !checker->failed && batch_await_sent(checker) && checker_flush(checker) &&
           batch_send_end(checker) && batch_await_end(checker) && batch_await_sent(checker);
}

bool test_large_puts(struct checker *checker)
{
    batch_begin(checker, "large puts", PAYLOADS_MAX, checker->largest, false);
    if (!exchange_puts(checker, put_plain))
        return false;
    for (unsigned number = 0; number < checker->batch.count; number++)
        accept_put(checker, number);
    return true;
}

static void handle_notification(rh_context *rh, const rh_message *message, void *user)
{
    (void)rh;
    checker_progress(user);
    accept_put(user, message->immediate);
}

bool test_notified_puts(struct checker *checker)
{
    batch_begin(checker, "puts with notification", SHAPED_COUNT, checker->largest / 4, true);
    uint64_t tag = checker->batch.tag | NUMBER_HANDLED;
    bool done = checker_started(checker, rh_handler_set(checker->rh, tag, handle_notification, checker)) &&
                exchange_puts(checker, put_notified) && checker_await_callbacks(checker);
    rh_handler_set(checker->rh, tag, NULL, NULL);
    return done && batch_end(checker);
}

/* ---- Gets ---- */

static rh_status start_get(struct checker *checker, unsigned number)
{
    struct payload payload = batch_incoming(checker, number);
    uint64_t offset = (uint64_t)(payload.bytes - checker->pattern);
    struct buffer *buffer = &checker->in[number];
    place_in_target(checker, buffer, number, payload.length);

    rh_remote source = rh_remote_range(checker->partner_pattern, offset, payload.length);
    rh_extent halves[] = {{offset, payload.length / 2},
                          {offset + payload.length / 2, (payload.length + 1) / 2}};
    if (checker->batch.shaped && number % 2)
        source = rh_remote_extents(checker->partner_pattern, halves, COUNT_OF(halves));
    rh_op op = {.queue = checker->queue, .user = buffer};
    return rh_get_with(checker->rh, checker->partner, &source, &buffer->layout, &op, NULL);
}

static bool fetch_all(struct checker *checker)
{
    for (unsigned number = 0; number < checker->batch.count && !checker->failed; number++)
        while (checker_retry(checker, start_get(checker, number)))
            continue;

    for (size_t done = 0, count = 0; done < checker->batch.count && !checker->failed; done += count) {
        rh_result results[QUEUE_READ_MAX];
        rh_status status = rh_queue_read(checker->rh, checker->queue, results, COUNT_OF(results),
                                         checker->timeout_ms, &count);
        if (!checker_waited(checker, status, ""))
            return false;
        for (size_t i = 0; i < count && checker_waited(checker, results[i].status, results[i].message); i++) {
            struct buffer *buffer = results[i].user;
            batch_accept(checker, (unsigned)(buffer - checker->in), buffer, results[i].length);
        }
    }
    return !checker->failed && batch_end(checker);
}

bool test_large_gets(struct checker *checker)
{
    batch_begin(checker, "large gets", PAYLOADS_MAX, checker->largest, false);
    return fetch_all(checker);
}

bool test_shaped_gets(struct checker *checker)
{
    batch_begin(checker, "gets with layouts", SHAPED_COUNT, checker->largest / 4, true);
    return fetch_all(checker);
}

/* ---- Atomics ---- */

/* The partner's target memory has two such words, which no other rank touches during a pairing. */
struct word {
    uint64_t offset;
    unsigned width;
    uint64_t mask;
};

static bool update(struct checker *checker, const struct word *word, rh_update change, uint64_t *old)
{
    union {
        uint64_t wide;
        uint32_t narrow;
    } fetched = {0};
    change.width = word->width;
    change.fetched = &fetched;
    rh_request *request = NULL;
    rh_result result;
    while (checker_retry(checker, rh_atomic(checker->rh, checker->partner, checker->partner_target,
                                            word->offset, &change, NULL, &request)))
        continue;
    if (checker->failed || !checker_wait(checker, request, &result)) {
        rh_peer_abort(checker->rh, checker->partner); /* This gives `fetched` back. */
        return false;
    }
    checker->results.counters[OPERATIONS]++;
    *old = word->width == sizeof fetched.wide ? fetched.wide : fetched.narrow;
    return true;
}

static void addition_done(rh_context *rh, const rh_result *result)
{
    (void)rh;
    struct checker *checker = result->user;
    checker->batch.pending--;
    if (checker_waited(checker, result->status, result->message))
        checker->results.counters[OPERATIONS]++;
}

/* Starts many additions at once, so that their sum shows any that was lost or doubled. */
static bool add_ones(struct checker *checker, const struct word *word)
{
    rh_update one = {.kind = RH_ADD, .width = word->width, .operand = 1};
    rh_op op = {.callback = addition_done, .user = checker};
    for (int i = 0; i < ADDITIONS && !checker->failed; i++) {
        checker->batch.pending++;
        while (checker_retry(checker, rh_atomic(checker->rh, checker->partner, checker->partner_target,
                                                word->offset, &one, &op, NULL)))
            continue;
    }
    return checker_await_callbacks(checker);
}

static uint64_t apply(const rh_update *change, uint64_t value)
{
    switch (change->kind) {
    case RH_ADD:
        return value + change->operand;
    case RH_AND:
        return value & change->operand;
    case RH_OR:
        return value | change->operand;
    case RH_XOR:
        return value ^ change->operand;
    case RH_COMPARE_SWAP:
        return value == change->expected ? change->operand : value;
    default:
        return change->operand;
    }
}

/* Each kind of atomic fetches what the one before has left. The last leaves 0 for the next pairing. */
static bool run_through_kinds(struct checker *checker, const struct word *word, uint64_t value)
{
    static const rh_atomic_kind kinds[] = {RH_XOR, RH_AND, RH_OR, RH_ADD, RH_COMPARE_SWAP, RH_SWAP};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        uint64_t operand = kinds[i] == RH_SWAP ? 0 : (checker->batch.tag + i) * 0x9e3779b97f4a7c15 >> i;
        rh_update change = {.kind = kinds[i], .operand = operand & word->mask, .expected = value};
        uint64_t old;
        if (!update(checker, word, change, &old))
            return false;
        if (old != value) {
            enum counter fault = i > 0 ? CORRUPT : old < value ? LOST : DUPLICATED;
            checker_fault(checker, fault, "the word holds %" PRIu64 ", not %" PRIu64, old, value);
        }
        value = apply(&change, old) & word->mask;
    }
    return true;
}

/* The two widths take turns. */
bool test_atomics(struct checker *checker)
{
    static const struct word words[] = {
        {offsetof(struct target_memory, wide), sizeof(uint64_t), UINT64_MAX},
        {offsetof(struct target_memory, narrow), sizeof(uint32_t), UINT32_MAX},
    };
    batch_begin(checker, "atomics", 0, 1, false);
    const struct word *word = &words[(checker->batch.tag >> 32) % COUNT_OF(words)];
    return add_ones(checker, word) && run_through_kinds(checker, word, ADDITIONS);
}
