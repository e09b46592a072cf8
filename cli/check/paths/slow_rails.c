#include "cli/check/paths/slow_rails.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/ui/command.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The allowance is about what it costs to wake a process. */
enum { LATENCY_FACTOR = 3, LATENCY_ALLOWANCE_NS = 50000 };

static int by_value(const void *one, const void *other)
{
    return (*(const uint64_t *)one > *(const uint64_t *)other) -
           (*(const uint64_t *)one < *(const uint64_t *)other);
}

static bool goes_through(const struct finding *finding, const char *interface)
{
    return finding_is_rail(finding) && strcmp(finding->interface, interface) == 0;
}

/* The better quartile and not the median: of three hosts, a slow one has a part in four rails of six. */
static uint64_t usual(const struct finding *findings, size_t count, const char *interface,
                      enum measure measure)
{
    uint64_t *values = command_allocate(count, sizeof *values);
    size_t taken = 0;
    for (size_t i = 0; i < count; i++)
        if (goes_through(&findings[i], interface))
            values[taken++] = findings[i].measures[measure];
    qsort(values, taken, sizeof *values, by_value);
    uint64_t value = values[measure == MEASURE_LATENCY_NS ? taken / 4 : taken - 1 - taken / 4];
    free(values);
    return value;
}

static void add_cause(const uint64_t *measures, const uint64_t *norm, rh_error *text)
{
    uint64_t own = measures[MEASURE_OWN_MBITS];
    uint64_t far = measures[MEASURE_FAR_MBITS];
    bool own_lags = own && own < norm[MEASURE_OWN_MBITS];
    if (own_lags || (far && far < norm[MEASURE_FAR_MBITS]))
        error_append(text, "the %s's device runs at %" PRIu64 " Mbit/s, and others at %" PRIu64,
                     own_lags ? "sender" : "receiver", own_lags ? own : far,
                     norm[own_lags ? MEASURE_OWN_MBITS : MEASURE_FAR_MBITS]);
    else if (measures[MEASURE_RETRANSMITS])
        error_append(text, "it loses packets (%" PRIu64 " were sent again)", measures[MEASURE_RETRANSMITS]);
    else
        error_append(text, "it loses no packets, so look for a busy host, or a shared or limited link");
}

static void judge(struct finding *finding, const uint64_t *norm)
{
    const uint64_t *measures = finding->measures;
    rh_error text;
    if (measures[MEASURE_BYTES_PER_SECOND] < norm[MEASURE_BYTES_PER_SECOND] / 2)
        error_set(&text, RH_OK, "%.1f MB/s where %.1f is usual; ",
                  (double)measures[MEASURE_BYTES_PER_SECOND] / 1e6,
                  (double)norm[MEASURE_BYTES_PER_SECOND] / 1e6);
    else if (measures[MEASURE_LATENCY_NS] > LATENCY_FACTOR * norm[MEASURE_LATENCY_NS] + LATENCY_ALLOWANCE_NS)
        error_set(&text, RH_OK, "%.1f us where %.1f is usual; ", (double)measures[MEASURE_LATENCY_NS] / 1e3,
                  (double)norm[MEASURE_LATENCY_NS] / 1e3);
    else
        return;
    add_cause(measures, norm, &text);
    finding->measures[MEASURE_CONDITION] = CONDITION_SLOW;
    text_copy(finding->cause, sizeof finding->cause, text.message);
}

bool finding_opens_interface(const struct finding *findings, size_t index)
{
    size_t first = 0;
    while (first < index && !goes_through(&findings[first], findings[index].interface))
        first++;
    return first == index && finding_is_rail(&findings[index]);
}

void judge_rails(struct finding *findings, size_t count)
{
    for (size_t first = 0; first < count; first++) {
        if (!finding_opens_interface(findings, first))
            continue;
        const char *interface = findings[first].interface;
        uint64_t norm[MEASURES] = {0};
        for (enum measure measure = MEASURE_LATENCY_NS; measure < MEASURES; measure++)
            norm[measure] = usual(findings, count, interface, measure);
        for (size_t i = first; i < count; i++)
            if (goes_through(&findings[i], interface))
                judge(&findings[i], norm);
    }
}

static void tame(char *text, size_t capacity, void (*defuse)(char *string))
{
    text[capacity - 1] = '\0';
    defuse(text);
}

bool finding_vet(struct finding *finding, uint64_t delegates)
{
    tame(finding->interface, sizeof finding->interface, text_defuse);
    tame(finding->local, sizeof finding->local, text_defuse);
    tame(finding->remote, sizeof finding->remote, text_defuse);
    tame(finding->cause, sizeof finding->cause, text_defuse_lines);
    return finding->from < delegates && finding->measures[MEASURE_TO] < delegates &&
           finding->measures[MEASURE_CONDITION] < CONDITIONS;
}
