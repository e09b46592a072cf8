/* Finding out how members differ, once an opening has shown that they do.
 *
 * All members know of the mismatch, so they can still work together. They gather what each has called. If the
 * calls are the same, they tell each other the counts that they send, and gather what each finds wrong with
 * those. So all come to the same diagnosis. */
#include "base/cursor.h"
#include "base/error.h"
#include "collective/operation.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A record is a call's summary, and then a sender whose count its member did not expect. */
enum { SUMMARY_SIZE = 24, RECORD_SIZE = SUMMARY_SIZE + 24, LINES_MAX = 6 };

/* Members that differ in all else share this signature while they compare. */
static const uint64_t COMPARING = 2;

struct miscount {
    uint64_t sender; /* its rank plus 1, or 0 */
    uint64_t sent;
    uint64_t expected;
};

/* The memory holds each member's record, and then the counts that this member sends and receives. */
static uint8_t *record_of(const struct operation *operation, int rank)
{
    return operation->exchange + (size_t)rank * RECORD_SIZE;
}

static uint64_t *counts_of(const struct operation *operation)
{
    return (uint64_t *)(void *)record_of(operation, operation->team->size);
}

static void write_record(uint8_t *record, const struct call_summary *summary, struct miscount miscount)
{
    struct cursor out = cursor_over(record, RECORD_SIZE);
    cursor_put(&out, summary->kind, 1);
    cursor_put(&out, summary->type, 1);
    cursor_put(&out, summary->reduction, 1);
    cursor_put(&out, summary->flags, 1);
    cursor_put(&out, summary->root, 4);
    cursor_put(&out, summary->count, 8);
    cursor_put(&out, summary->counts, 8);
    cursor_put(&out, miscount.sender, 8);
    cursor_put(&out, miscount.sent, 8);
    cursor_put(&out, miscount.expected, 8);
}

static struct miscount read_record(const uint8_t *record, struct call_summary *summary)
{
    struct cursor in = cursor_over(record, RECORD_SIZE);
    struct miscount miscount;
    summary->kind = (uint8_t)cursor_get(&in, 1);
    summary->type = (uint8_t)cursor_get(&in, 1);
    summary->reduction = (uint8_t)cursor_get(&in, 1);
    summary->flags = (uint8_t)cursor_get(&in, 1);
    summary->root = (uint32_t)cursor_get(&in, 4);
    summary->count = cursor_get(&in, 8);
    summary->counts = cursor_get(&in, 8);
    miscount.sender = cursor_get(&in, 8);
    miscount.sent = cursor_get(&in, 8);
    miscount.expected = cursor_get(&in, 8);
    return miscount;
}

static void exchange_calls(struct operation *operation, struct miscount miscount)
{
    struct team *team = operation->team;
    uint8_t *own = record_of(operation, team->rank);
    write_record(own, &operation->summary, miscount);
    operation->phase = PHASE_EXCHANGING_CALLS;
    run_start(
        &team->run,
        &(struct collective){
            .kind = COLLECTIVE_ALLGATHER, .length = RECORD_SIZE, .input = own, .output = operation->exchange},
        COMPARING);
}

static void exchange_counts(struct operation *operation)
{
    struct team *team = operation->team;
    const struct collective *collective = &operation->collective;
    uint64_t *counts = counts_of(operation);
    for (int rank = 0; rank < team->size; rank++)
        counts[rank] = collective_connects(collective, team->rank, rank)
                           ? htole64(collective_input_for(collective, rank).length)
                           : 0;
    operation->phase = PHASE_EXCHANGING_COUNTS;
    run_start(&team->run,
              &(struct collective){.kind = COLLECTIVE_ALLTOALL,
                                   .length = sizeof *counts,
                                   .input = (uint8_t *)counts,
                                   .output = (uint8_t *)(counts + team->size)},
              COMPARING);
}

static struct miscount first_miscount(const struct operation *operation)
{
    const struct team *team = operation->team;
    const struct collective *collective = &operation->collective;
    size_t element = MAX(type_size(collective->type), 1);
    for (int rank = 0; rank < team->size; rank++) {
        if (!collective_connects(collective, rank, team->rank))
            continue;
        uint64_t sent = le64toh(counts_of(operation)[team->size + rank]);
        uint64_t expected = collective_output_from(collective, rank).length;
        if (sent != expected)
            return (struct miscount){(uint64_t)rank + 1, sent / element, expected / element};
    }
    return (struct miscount){0};
}

static bool same_call(const struct operation *operation, int one, int other)
{
    return !memcmp(record_of(operation, one), record_of(operation, other), SUMMARY_SIZE);
}

static bool all_calls_are_the_same(const struct operation *operation)
{
    for (int rank = 1; rank < operation->team->size; rank++)
        if (!same_call(operation, 0, rank))
            return false;
    return true;
}

bool mismatch_continues(struct operation *operation)
{
    if (operation->phase == PHASE_EXCHANGING_COUNTS) {
        exchange_calls(operation, first_miscount(operation));
        operation->has_counts = true;
    } else if (operation->phase == PHASE_EXCHANGING_CALLS) {
        if (operation->has_counts || !all_calls_are_the_same(operation))
            return false;
        exchange_counts(operation);
    } else if ((operation->exchange =
                    calloc((size_t)operation->team->size, RECORD_SIZE + 2 * sizeof(uint64_t)))) {
        operation->has_counts = false;
        exchange_calls(operation, (struct miscount){0});
    } else {
        operation_lacks_memory(operation);
    }
    return true;
}

/* One line for each different call, with all the members that made it. */
static void describe_calls(const struct operation *operation, struct rankset *named, struct rankset *alike,
                           rh_error *why)
{
    int size = operation->team->size;
    for (int lines = 0, first = 0; first < size; first = (int)rankset_next_absent(named, 0), lines++) {
        if (lines == LINES_MAX) {
            error_append(why, "\n  and %u more called other things", (unsigned)size - rankset_count(named));
            return;
        }
        rankset_clear(alike);
        for (int rank = first; rank < size; rank++)
            if (same_call(operation, first, rank))
                rankset_add(alike, rank);
        rankset_unite(named, alike);
        struct call_summary summary;
        read_record(record_of(operation, first), &summary);
        error_append(why, "\n  ");
        rankset_describe(alike, why);
        error_append(why, " called ");
        call_describe(&summary, why);
    }
}

static void describe_miscounts(const struct operation *operation, rh_error *why)
{
    error_append(why, ", ");
    call_describe(&operation->summary, why);
    for (int rank = 0, lines = 0; rank < operation->team->size && lines < LINES_MAX; rank++) {
        struct call_summary summary;
        struct miscount miscount = read_record(record_of(operation, rank), &summary);
        lines += miscount.sender != 0;
        if (miscount.sender)
            error_append(why,
                         "\n  rank %" PRIu64 " sends %" PRIu64 " elements to rank %d, which expects %" PRIu64,
                         miscount.sender - 1, miscount.sent, rank, miscount.expected);
    }
}

void mismatch_describe(const struct operation *operation, rh_error *why)
{
    struct rankset named = {0};
    struct rankset alike = {0};
    uint32_t size = (uint32_t)operation->team->size;
    if (operation->has_counts)
        describe_miscounts(operation, why);
    else if (rankset_init(&named, size) && rankset_init(&alike, size))
        describe_calls(operation, &named, &alike, why);
    rankset_free(&named);
    rankset_free(&alike);
}
