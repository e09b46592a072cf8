#include "cli/check/batch.h"

#include "base/cursor.h"

#include <stdlib.h>

/* This is SplitMix64's finalizer. */
static uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

/* A payload starts within the first `largest` bytes of the pattern. */
size_t pattern_size(size_t largest)
{
    return 2 * largest + sizeof(uint64_t);
}

uint8_t *pattern_create(size_t largest)
{
    uint8_t *pattern = calloc(1, pattern_size(largest));
    struct cursor cursor = cursor_over(pattern, pattern ? pattern_size(largest) : 0);
    while (cursor.left >= sizeof(uint64_t))
        cursor_put(&cursor, mix(cursor.left), sizeof(uint64_t));
    return pattern;
}

/* Returns the room that one payload takes in an arena. */
static size_t place_size(const struct batch *batch)
{
    return batch->shaped ? 2 * batch->largest : batch->largest;
}

void batch_begin(struct checker *checker, const char *name, unsigned most, size_t largest, bool shaped)
{
    struct batch *batch = &checker->batch;
    *batch = (struct batch){.name = name,
                            .tag = checker_step(checker),
                            .largest = MIN(largest, checker->largest),
                            .shaped = shaped};
    /* One place is kept for the end marker. */
    batch->count = (unsigned)MIN(most, checker->arena / place_size(batch) - 1);
    for (unsigned i = 0; i <= batch->count; i++)
        checker->out[i].request = NULL;
}

/* Lengths are the same in both directions, so that neither is idle. Half are near the largest, which loads
 * the link, and the rest are spread over all magnitudes down to zero. */
static struct payload payload_between(const struct checker *checker, rh_peer from, rh_peer to,
                                      unsigned number)
{
    const struct batch *batch = &checker->batch;
    uint64_t shared = mix(mix(batch->tag | number) + (uint64_t)(from + to));
    size_t bound = number % 2 ? batch->largest >> (shared >> 60) : batch->largest;
    return (struct payload){.bytes = checker->pattern + mix(shared + (uint64_t)from) % checker->largest,
                            .length = bound - shared % (bound / 2 + 1)};
}

struct payload batch_outgoing(const struct checker *checker, unsigned number)
{
    return payload_between(checker, checker->rank, checker->partner, number);
}

struct payload batch_incoming(const struct checker *checker, unsigned number)
{
    return payload_between(checker, checker->partner, checker->rank, number);
}

void batch_place(const struct checker *checker, struct buffer *buffer, uint8_t *arena, unsigned index,
                 unsigned turn, size_t length)
{
    const struct batch *batch = &checker->batch;
    uint64_t pairing = batch->tag >> 32;
    enum shape shape = batch->shaped ? (enum shape)((turn + pairing) % SHAPES) : SHAPE_BUFFER;
    buffer_shape(buffer, shape, arena + index * place_size(batch), length);
}

struct buffer *batch_pack(struct checker *checker, unsigned number)
{
    struct payload payload = batch_outgoing(checker, number);
    struct buffer *buffer = &checker->out[number];
    batch_place(checker, buffer, checker->send_arena, number, number / SHAPES, payload.length);
    buffer_fill(buffer, payload.bytes, payload.length);
    return buffer;
}

void batch_check_order(struct checker *checker, unsigned number)
{
    struct batch *batch = &checker->batch;
    if (number >= batch->count)
        return;
    if (number < batch->next && !batch->seen[number])
        checker_fault(checker, CORRUPT, "number %u came after number %u", number, batch->next - 1);
    batch->next = MAX(batch->next, number + 1);
}

void batch_accept(struct checker *checker, unsigned number, const struct buffer *buffer, size_t length)
{
    struct batch *batch = &checker->batch;
    if (number >= batch->count) {
        checker_fault(checker, CORRUPT, "number %u was never sent", number);
        return;
    }
    if (batch->seen[number]) {
        checker_fault(checker, DUPLICATED, "number %u came twice", number);
        return;
    }
    batch->seen[number] = true;
    checker->results.counters[OPERATIONS]++;
    checker->results.counters[BYTES] += length;

    struct payload payload = batch_incoming(checker, number);
    if (length != payload.length)
        checker_fault(checker, CORRUPT, "number %u has %zu bytes, not %zu", number, length, payload.length);
    else if (!buffer_holds(buffer, payload.bytes, length))
        checker_fault(checker, CORRUPT, "number %u has wrong bytes among its %zu", number, length);
}

bool batch_end(struct checker *checker)
{
    for (unsigned number = 0; number < checker->batch.count; number++)
        if (!checker->batch.seen[number])
            checker_fault(checker, LOST, "number %u never came", number);
    return true;
}

bool batch_send_end(struct checker *checker)
{
    uint64_t tag = checker->batch.tag | NUMBER_END;
    rh_request **request = &checker->out[checker->batch.count].request;
    while (checker_retry(checker, rh_send(checker->rh, checker->partner, tag, NULL, 0, request)))
        continue;
    return !checker->failed;
}

bool batch_await_end(struct checker *checker)
{
    uint64_t tag = checker->batch.tag | NUMBER_END;
    rh_request *request;
    rh_result result;
    return checker_started(checker,
                           rh_recv(checker->rh, checker->partner, tag, RH_EXACT_TAG, NULL, 0, &request)) &&
           checker_wait(checker, request, &result);
}

bool batch_await_sent(struct checker *checker)
{
    rh_result result;
    for (unsigned i = 0; i <= checker->batch.count; i++) {
        rh_request *request = checker->out[i].request;
        checker->out[i].request = NULL;
        if (request && !checker_wait(checker, request, &result))
            return false;
    }
    return true;
}
