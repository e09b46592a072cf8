#include "cli/check/paths/slow_rails.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/ui/command.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The allowance is about what it costs to wake a process. */
enum { LATENCY_FACTOR = 3, LATENCY_ALLOWANCE_NS = 50000 };

int measure_compare(const void *one, const void *other)
{
    return (*(const uint64_t *)one > *(const uint64_t *)other) -
           (*(const uint64_t *)one < *(const uint64_t *)other);
}

static bool goes_through(const struct path_result *path, const char *interface)
{
    return path_is_rail(path) && strcmp(path->interface, interface) == 0;
}

/* Returns the better quartile and not the median, since one slow host of three affects four rails of six. */
static uint64_t typical_value(const struct path_result *paths, size_t count, const char *interface,
                              enum measure measure)
{
    uint64_t *values = command_allocate(count, sizeof *values);
    size_t taken = 0;
    for (size_t i = 0; i < count; i++)
        if (goes_through(&paths[i], interface))
            values[taken++] = paths[i].measures[measure];
    qsort(values, taken, sizeof *values, measure_compare);
    uint64_t value = values[measure == MEASURE_LATENCY_NS ? taken / 4 : taken - 1 - taken / 4];
    free(values);
    return value;
}

static void add_cause(const uint64_t *measures, const uint64_t *typical, rh_error *text)
{
    uint64_t own = measures[MEASURE_OWN_MBITS];
    uint64_t far = measures[MEASURE_FAR_MBITS];
    bool own_lags = own && own < typical[MEASURE_OWN_MBITS];
    if (own_lags || (far && far < typical[MEASURE_FAR_MBITS]))
        error_append(text, "the %s's device runs at %" PRIu64 " Mbit/s, and others at %" PRIu64,
                     own_lags ? "sender" : "receiver", own_lags ? own : far,
                     typical[own_lags ? MEASURE_OWN_MBITS : MEASURE_FAR_MBITS]);
    else if (measures[MEASURE_IS_RDMA])
        error_append(text, "look at the port's error counters, and for a busy host or a shared link");
    else if (measures[MEASURE_RETRANSMITS])
        error_append(text, "it loses packets (%" PRIu64 " were sent again)", measures[MEASURE_RETRANSMITS]);
    else
        error_append(text, "it loses no packets, so look for a busy host, or a shared or limited link");
}

static void mark_if_slow(struct path_result *path, const uint64_t *typical)
{
    const uint64_t *measures = path->measures;
    rh_error text;
    if (measures[MEASURE_BYTES_PER_SECOND] < typical[MEASURE_BYTES_PER_SECOND] / 2)
        error_set(&text, RH_OK, "%.1f MB/s where %.1f is usual; ",
                  (double)measures[MEASURE_BYTES_PER_SECOND] / 1e6,
                  (double)typical[MEASURE_BYTES_PER_SECOND] / 1e6);
    else if (measures[MEASURE_LATENCY_NS] >
             LATENCY_FACTOR * typical[MEASURE_LATENCY_NS] + LATENCY_ALLOWANCE_NS)
        error_set(&text, RH_OK, "%.1f us where %.1f is usual; ", (double)measures[MEASURE_LATENCY_NS] / 1e3,
                  (double)typical[MEASURE_LATENCY_NS] / 1e3);
    else
        return;
    add_cause(measures, typical, &text);
    path->measures[MEASURE_CONDITION] = CONDITION_SLOW;
    text_copy(path->cause, sizeof path->cause, text.message);
}

bool path_is_first_of_interface(const struct path_result *paths, size_t index)
{
    size_t first = 0;
    while (first < index && !goes_through(&paths[first], paths[index].interface))
        first++;
    return first == index && path_is_rail(&paths[index]);
}

void slow_rails_mark(struct path_result *paths, size_t count)
{
    for (size_t first = 0; first < count; first++) {
        if (!path_is_first_of_interface(paths, first))
            continue;
        const char *interface = paths[first].interface;
        uint64_t typical[MEASURES] = {0};
        for (enum measure measure = MEASURE_LATENCY_NS; measure < MEASURES; measure++)
            typical[measure] = typical_value(paths, count, interface, measure);
        for (size_t i = first; i < count; i++)
            if (goes_through(&paths[i], interface))
                mark_if_slow(&paths[i], typical);
    }
}

static void sanitize(char *text, size_t capacity, void (*defuse)(char *string))
{
    text[capacity - 1] = '\0';
    defuse(text);
}

bool path_result_validate(struct path_result *path, uint64_t leaders)
{
    sanitize(path->interface, sizeof path->interface, text_sanitize);
    sanitize(path->local, sizeof path->local, text_sanitize);
    sanitize(path->remote, sizeof path->remote, text_sanitize);
    sanitize(path->cause, sizeof path->cause, text_sanitize_lines);
    return path->from < leaders && path->measures[MEASURE_TO] < leaders &&
           path->measures[MEASURE_CONDITION] < CONDITIONS;
}
