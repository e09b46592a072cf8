#include "cli/check/results.h"

#include "base/compiler.h"
#include "base/cursor.h"

#include <inttypes.h>
#include <stdio.h>

void tally_encode(const struct tally *tally, uint8_t bytes[TALLY_BYTES])
{
    struct cursor cursor = cursor_over(bytes, TALLY_BYTES);
    for (int i = 0; i < FIGURES; i++)
        cursor_put(&cursor, tally->figures[i], sizeof(uint64_t));
}

void tally_merge(struct tally *tally, const uint8_t bytes[TALLY_BYTES])
{
    struct cursor cursor = cursor_over(bytes, TALLY_BYTES);
    for (int i = 0; i < FIGURES; i++) {
        uint64_t theirs = cursor_get(&cursor, sizeof(uint64_t));
        tally->figures[i] =
            i == LONGEST_STALL_NS ? MAX(tally->figures[i], theirs) : tally->figures[i] + theirs;
    }
}

bool tally_clean(const struct tally *tally)
{
    const uint64_t *figures = tally->figures;
    return !figures[LOST] && !figures[DUPLICATED] && !figures[CORRUPT] && !figures[FAILURES];
}

/* Both ends of a rail count its failure. */
static uint64_t reconnects(const struct tally *tally)
{
    return (tally->figures[RAILS_FAILED] + 1) / 2;
}

static double longest_stall_ms(const struct tally *tally)
{
    return (double)tally->figures[LONGEST_STALL_NS] / 1e6;
}

void tally_print(const struct tally *tally, int ranks, double seconds)
{
    const uint64_t *figures = tally->figures;
    printf("%s: %d rank%s, %" PRIu64 " operations, %.1f MB in %.1f s\n", tally_clean(tally) ? "ok" : "FAILED",
           ranks, ranks == 1 ? "" : "s", figures[OPERATIONS], (double)figures[BYTES] / 1e6, seconds);
    printf("lost %" PRIu64 ", duplicated %" PRIu64 ", corrupt %" PRIu64 ", failures %" PRIu64
           ", reconnects %" PRIu64 ", longest stall %.1f ms\n",
           figures[LOST], figures[DUPLICATED], figures[CORRUPT], figures[FAILURES], reconnects(tally),
           longest_stall_ms(tally));
}

void tally_print_json(const struct tally *tally, int ranks, double seconds)
{
    const uint64_t *figures = tally->figures;
    printf("{\"ranks\": %d, \"operations\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"lost\": %" PRIu64
           ", \"duplicated\": %" PRIu64 ", \"corrupt\": %" PRIu64 ", \"reconnects\": %" PRIu64
           ", \"longest_stall_ms\": %.1f, \"failures\": %" PRIu64 ", \"seconds\": %.3f, \"ok\": %s}\n",
           ranks, figures[OPERATIONS], figures[BYTES], figures[LOST], figures[DUPLICATED], figures[CORRUPT],
           reconnects(tally), longest_stall_ms(tally), figures[FAILURES], seconds,
           tally_clean(tally) ? "true" : "false");
}
