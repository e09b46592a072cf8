/* Memory for one side of a transfer: a plain buffer, strided blocks, or a list of pieces. What it holds is
 * given by a number, from which every byte follows. */
#pragma once

#include "dataplane/core/layout.h"
#include "sim.h"

enum { SPREAD_MAX = 256 << 10, SPREAD_BLANK = 0 };

struct spread {
    uint8_t *bytes;
    size_t size; /* with the gaps */
    size_t length;
    size_t block;
    size_t stride;
    bool listed;
};

/* Blank, and of a random remote iov unless `sim` is NULL. */
struct spread spread_new(struct sim *sim, size_t length);
void spread_free(struct spread *spread);

/* As addresses, or as offsets into a region. */
struct layout spread_memory(const struct spread *spread, struct pool *pool);
struct layout spread_offsets(const struct spread *spread, struct pool *pool);

void spread_fill(struct spread *spread, unsigned number);

/* Whether the first `length` bytes are those of this number, and all else is blank. */
bool spread_holds(const struct spread *spread, unsigned number, size_t length);

/* The bytes of a number, in a row. */
const uint8_t *spread_pattern(unsigned number);
