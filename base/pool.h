/* Memory that is used again instead of freed, so that steady traffic never calls malloc. All zeros is a
 * pool that keeps nothing. It has no lock. */
#pragma once

#include <stddef.h>

enum { POOL_GRADES = 80 };

struct pool {
    struct spare *spares[POOL_GRADES];
    size_t cached; /* bytes in spares */
    size_t limit;  /* for `cached` */
};

/* NULL if memory ran out. */
void *pool_take(struct pool *pool, size_t size);

/* `size` is what was asked for. Does nothing for NULL. */
void pool_give(struct pool *pool, void *memory, size_t size);

/* Frees the spares. */
void pool_drain(struct pool *pool);
