/* A set of one job's ranks, one bit each. Sets that meet in a call have the same size. Only making and
 * packing one can fail. */
#pragma once

#include <railhead.h>
#include <stdbool.h>

struct rankset {
    uint64_t *words;
    uint32_t size;
};

bool rankset_init(struct rankset *set, uint32_t size);
void rankset_free(struct rankset *set);

/* False for a number that is no rank. */
bool rankset_has(const struct rankset *set, rh_peer rank);
void rankset_add(struct rankset *set, rh_peer rank);
void rankset_remove(struct rankset *set, rh_peer rank);

void rankset_clear(struct rankset *set);
void rankset_copy(struct rankset *set, const struct rankset *from);
void rankset_unite(struct rankset *set, const struct rankset *with);
void rankset_intersect(struct rankset *set, const struct rankset *with);
void rankset_subtract(struct rankset *set, const struct rankset *other);
void rankset_complement(struct rankset *set, const struct rankset *of);

bool rankset_equal(const struct rankset *one, const struct rankset *other);
bool rankset_within(const struct rankset *part, const struct rankset *whole);
bool rankset_empty(const struct rankset *set);
uint32_t rankset_count(const struct rankset *set);
uint32_t rankset_count_below(const struct rankset *set, uint32_t rank);

/* The first member from `rank` on, and the member with `index` others before it; the size if there is
 * none. */
uint32_t rankset_next(const struct rankset *set, uint32_t rank);
uint32_t rankset_at(const struct rankset *set, uint32_t index);

/* The first rank from `rank` on that is no member, or the size. */
uint32_t rankset_next_absent(const struct rankset *set, uint32_t rank);

/* Declares `rank`. The body may change the set. */
#define rankset_for_each(rank, set)                                                                          \
    for (uint32_t rank = rankset_next(set, 0); (rank) < (set)->size; (rank) = rankset_next(set, (rank) + 1))

/* As runs of ranks, for the wire. The caller frees the result, which is NULL if memory ran out. */
uint8_t *rankset_pack(const struct rankset *set, size_t *length);

/* Replaces the members. Bytes that are no runs of this job's ranks give false and an empty set. */
bool rankset_unpack(struct rankset *set, const uint8_t *bytes, size_t length);

/* Appends "rank 2" or "ranks 2, 5 and 8-11", shortened if there are many runs. */
void rankset_describe(const struct rankset *set, rh_error *why);
