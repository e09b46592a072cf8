/* What one rank has counted, or at rank 0 in the end the whole job, and how that is reported. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum counter {
    OPERATIONS,
    BYTES,
    LOST,
    DUPLICATED,
    CORRUPT,  /* wrong bytes, a wrong length, or out of order */
    FAILURES, /* peers given up on, and calls that failed */
    RAILS_FAILED,
    LONGEST_STALL_NS,
    COUNTERS
};

struct results {
    uint64_t counters[COUNTERS];
};

/* A tally as it travels. */
enum { RESULTS_BYTES = COUNTERS * 8 };
void results_encode(const struct results *results, uint8_t bytes[RESULTS_BYTES]);
void results_merge(struct results *results, const uint8_t bytes[RESULTS_BYTES]);

bool results_clean(const struct results *results);

void results_print(const struct results *results, int ranks, double seconds);
void results_print_json(const struct results *results, int ranks, double seconds);
