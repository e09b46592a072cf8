/* Memory that is used again instead of freed, so that steady traffic never calls malloc. All zeros is a pool
 * that keeps nothing. It has no lock. */
#pragma once

#include <stddef.h>

enum { POOL_GRADES = 80, POOL_OVERHEAD = 16 /* what malloc adds to each block */ };

struct pool {
    struct spare *spares[POOL_GRADES];
    size_t cached; /* the footprints of the spares */
    size_t limit;  /* for `cached` */
};

/* What a block of this size really takes. From 64 bytes on that is at most a quarter more, and the
 * overhead. */
size_t pool_footprint(size_t size);

/* NULL if memory ran out. */
void *pool_take(struct pool *pool, size_t size);

/* `size` is what was asked for. Does nothing for NULL. */
void pool_give(struct pool *pool, void *memory, size_t size);

/* Frees the spares. */
void pool_drain(struct pool *pool);
