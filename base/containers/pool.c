#include "base/containers/pool.h"

#include "base/compiler.h"

#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

struct spare {
    struct spare *next;
};

enum { SMALLEST = 64 };

/* Grades go 64, 80, 96, 112, 128, 160 and so on: four to each doubling, which wastes a fifth at most. */
static unsigned grade_of(size_t size)
{
    if (size <= SMALLEST)
        return 0;
    unsigned doublings = 63 - (unsigned)__builtin_clzll((size - 1) / SMALLEST);
    return 4 * doublings + (unsigned)((size - 1) >> (doublings + 4)) - 3;
}

static size_t size_of(unsigned grade)
{
    return (size_t)(4 + grade % 4) << (grade / 4 + 4);
}

static size_t footprint_of(unsigned grade)
{
    return size_of(grade) + POOL_OVERHEAD;
}

size_t pool_footprint(size_t size)
{
    unsigned grade = grade_of(size);
    return grade < POOL_GRADES ? footprint_of(grade) : size + POOL_OVERHEAD;
}

NOINLINE void *pool_take(struct pool *pool, size_t size)
{
    unsigned grade = grade_of(size);
    if (grade >= POOL_GRADES)
        return malloc(size);
    struct spare *spare = pool->spares[grade];
    if (!spare)
        return malloc(size_of(grade));
    ASAN_UNPOISON_MEMORY_REGION(spare, size_of(grade));
    pool->spares[grade] = spare->next;
    pool->cached -= footprint_of(grade);
    return spare;
}

NOINLINE void pool_give(struct pool *pool, void *memory, size_t size)
{
    unsigned grade = grade_of(size);
    if (!memory || grade >= POOL_GRADES || footprint_of(grade) > pool->limit) {
        free(memory);
        return;
    }
    /* Starting afresh keeps sizes that nobody asks for any more from filling the pool for good. */
    if (pool->cached + footprint_of(grade) > pool->limit)
        pool_drain(pool);
    struct spare *spare = memory;
    spare->next = pool->spares[grade];
    pool->spares[grade] = spare;
    pool->cached += footprint_of(grade);
    ASAN_POISON_MEMORY_REGION(spare + 1, size_of(grade) - sizeof *spare);
}

void pool_drain(struct pool *pool)
{
    for (unsigned grade = 0; grade < POOL_GRADES; grade++) {
        while (pool->spares[grade]) {
            struct spare *spare = pool->spares[grade];
            pool->spares[grade] = spare->next;
            free(spare);
        }
    }
    pool->cached = 0;
}
