#include "spread.h"

#include "world.h"

#include <stdlib.h>
#include <string.h>

enum { STARTS = 4093, BLOCKS_MAX = 700 };

const uint8_t *spread_pattern(unsigned number)
{
    static const uint8_t blank[SPREAD_MAX];
    static uint8_t noise[SPREAD_MAX + STARTS];
    if (!noise[0]) {
        uint32_t state = 1;
        for (size_t i = 0; i < sizeof noise; i++) {
            state = state * 1664525 + 1013904223;
            noise[i] = (uint8_t)(1 + (state >> 16) % 255);
        }
    }
    return number == SPREAD_BLANK ? blank : noise + number % STARTS;
}

struct spread spread_new(struct sim *sim, size_t length)
{
    struct spread spread = {.length = length, .block = length, .stride = length, .size = length};
    if (sim && length > 1 && !sim_random(sim, 4)) {
        size_t most = sim_random(sim, 4) ? 6 : BLOCKS_MAX;
        size_t blocks = 2 + sim_random(sim, MIN(length - 1, most));
        spread.block = (length + blocks - 1) / blocks;
        spread.stride = spread.block + 1 + sim_random(sim, 8);
        spread.size = blocks * spread.stride;
        spread.listed = length % spread.block || sim_random(sim, 2);
    }
    spread.bytes = sim_allocate(MAX(spread.size, 1));
    return spread;
}

void spread_free(struct spread *spread)
{
    free(spread->bytes);
    spread->bytes = NULL;
}

static struct layout lay_out(const struct spread *spread, uint64_t base, struct pool *pool)
{
    struct layout layout = layout_range(base, spread->length);
    if (spread->block == spread->length)
        return layout;
    size_t blocks = (spread->length + spread->block - 1) / spread->block;
    bool made = spread->listed ? layout_list(&layout, pool, blocks)
                               : layout_strided(&layout, base, spread->block, spread->stride, blocks);
    for (size_t i = 0; spread->listed && made && i < blocks; i++)
        made = layout_add(&layout, base + i * spread->stride,
                          MIN(spread->block, spread->length - i * spread->block));
    if (!made)
        abort();
    return layout;
}

struct layout spread_memory(const struct spread *spread, struct pool *pool)
{
    return lay_out(spread, (uintptr_t)spread->bytes, pool);
}

struct layout spread_offsets(const struct spread *spread, struct pool *pool)
{
    return lay_out(spread, 0, pool);
}

void spread_fill(struct spread *spread, unsigned number)
{
    const uint8_t *pattern = spread_pattern(number);
    for (size_t done = 0, at = 0; done < spread->length; done += spread->block, at += spread->stride)
        memcpy(spread->bytes + at, pattern + done, MIN(spread->block, spread->length - done));
}

bool spread_holds(const struct spread *spread, unsigned number, size_t length)
{
    const uint8_t *pattern = spread_pattern(number);
    for (size_t done = 0, at = 0; at < spread->size; at += spread->stride) {
        size_t filled = MIN(spread->block, length - done);
        if (memcmp(spread->bytes + at, pattern + done, filled) != 0 ||
            memcmp(spread->bytes + at + filled, spread_pattern(SPREAD_BLANK), spread->stride - filled) != 0)
            return false;
        done += filled;
    }
    return true;
}
