/* Each rank counts its own results, and rank 0 adds them up and prints them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum counter {
    OPERATIONS,
    BYTES,
    LOST,
    DUPLICATED,
    CORRUPT,  /* The bytes, the length or the order were wrong. */
    FAILURES, /* A peer was given up, or a call failed. */
    RAILS_FAILED,
    LONGEST_STALL_NS,
    COUNTERS
};

struct results {
    uint64_t counters[COUNTERS];
};

enum { RESULTS_BYTES = COUNTERS * 8 };
void results_encode(const struct results *results, uint8_t bytes[RESULTS_BYTES]);
void results_merge(struct results *results, const uint8_t bytes[RESULTS_BYTES]);

bool results_clean(const struct results *results);

void results_print(const struct results *results, int ranks, double seconds);
void results_print_json(const struct results *results, int ranks, double seconds);
