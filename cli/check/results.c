#include "cli/check/results.h"

#include "base/compiler.h"
#include "base/cursor.h"
#include "cli/ui/json_output.h"

#include <inttypes.h>
#include <stdio.h>

void results_encode(const struct results *results, uint8_t bytes[RESULTS_BYTES])
{
    struct cursor cursor = cursor_over(bytes, RESULTS_BYTES);
    for (int i = 0; i < COUNTERS; i++)
        cursor_put(&cursor, results->counters[i], sizeof(uint64_t));
}

void results_merge(struct results *results, const uint8_t bytes[RESULTS_BYTES])
{
    struct cursor cursor = cursor_over(bytes, RESULTS_BYTES);
    for (int i = 0; i < COUNTERS; i++) {
        uint64_t theirs = cursor_get(&cursor, sizeof(uint64_t));
        results->counters[i] =
            i == LONGEST_STALL_NS ? MAX(results->counters[i], theirs) : results->counters[i] + theirs;
    }
}

bool results_clean(const struct results *results)
{
    const uint64_t *counters = results->counters;
    return !counters[LOST] && !counters[DUPLICATED] && !counters[CORRUPT] && !counters[FAILURES];
}

/* Both ends of a rail count its failure. */
static uint64_t reconnects(const struct results *results)
{
    return (results->counters[RAILS_FAILED] + 1) / 2;
}

static double longest_stall_ms(const struct results *results)
{
    return (double)results->counters[LONGEST_STALL_NS] / 1e6;
}

void results_print(const struct results *results, int ranks, double seconds)
{
    const uint64_t *counters = results->counters;
    printf("%s: %d rank%s, %" PRIu64 " operations, %.1f MB in %.1f s\n",
           results_clean(results) ? "ok" : "FAILED", ranks, ranks == 1 ? "" : "s", counters[OPERATIONS],
           (double)counters[BYTES] / 1e6, seconds);
    printf("lost %" PRIu64 ", duplicated %" PRIu64 ", corrupt %" PRIu64 ", failures %" PRIu64
           ", reconnects %" PRIu64 ", longest stall %.1f ms\n",
           counters[LOST], counters[DUPLICATED], counters[CORRUPT], counters[FAILURES], reconnects(results),
           longest_stall_ms(results));
}

void results_print_json(const struct results *results, int ranks, double seconds)
{
    const uint64_t *counters = results->counters;
    json_print_line(json_pack(
        "{si sI sI sI sI sI sI so sI so sb}", "ranks", ranks, "operations", (json_int_t)counters[OPERATIONS],
        "bytes", (json_int_t)counters[BYTES], "lost", (json_int_t)counters[LOST], "duplicated",
        (json_int_t)counters[DUPLICATED], "corrupt", (json_int_t)counters[CORRUPT], "reconnects",
        (json_int_t)reconnects(results), "longest_stall_ms", json_from_double(longest_stall_ms(results), 1),
        "failures", (json_int_t)counters[FAILURES], "seconds", json_from_double(seconds, 3), "ok",
        results_clean(results)));
}
