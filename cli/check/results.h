/* What one rank has counted, or at rank 0 in the end the whole job, and how that is reported. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum figure {
    OPERATIONS,
    BYTES,
    LOST,
    DUPLICATED,
    CORRUPT,  /* wrong bytes, a wrong length, or out of order */
    FAILURES, /* peers given up on, and calls that failed */
    RAILS_FAILED,
    LONGEST_STALL_NS,
    FIGURES
};

struct tally {
    uint64_t figures[FIGURES];
};

/* A tally as it travels. */
enum { TALLY_BYTES = FIGURES * 8 };
void tally_encode(const struct tally *tally, uint8_t bytes[TALLY_BYTES]);
void tally_merge(struct tally *tally, const uint8_t bytes[TALLY_BYTES]);

bool tally_clean(const struct tally *tally);

void tally_print(const struct tally *tally, int ranks, double seconds);
void tally_print_json(const struct tally *tally, int ranks, double seconds);
