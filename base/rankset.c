#include "base/rankset.h"

#include "base/cursor.h"
#include "base/error.h"

#include <stdlib.h>

enum { WORD_BITS = 64, RUN_BYTES = 8, RUNS_DESCRIBED = 24 };

static size_t word_count(const struct rankset *set)
{
    return ((size_t)set->size + WORD_BITS - 1) / WORD_BITS;
}

static uint64_t bit_of(rh_peer rank)
{
    return UINT64_C(1) << (rank % WORD_BITS);
}

bool rankset_init(struct rankset *set, uint32_t size)
{
    set->size = size;
    set->words = calloc(word_count(set), sizeof *set->words);
    return set->words != NULL;
}

void rankset_free(struct rankset *set)
{
    free(set->words);
    *set = (struct rankset){0};
}

bool rankset_has(const struct rankset *set, rh_peer rank)
{
    return rank >= 0 && rank < set->size && (set->words[rank / WORD_BITS] & bit_of(rank));
}

void rankset_add(struct rankset *set, rh_peer rank)
{
    set->words[rank / WORD_BITS] |= bit_of(rank);
}

void rankset_remove(struct rankset *set, rh_peer rank)
{
    set->words[rank / WORD_BITS] &= ~bit_of(rank);
}

void rankset_clear(struct rankset *set)
{
    memset(set->words, 0, word_count(set) * sizeof *set->words);
}

void rankset_copy(struct rankset *set, const struct rankset *from)
{
    memcpy(set->words, from->words, word_count(set) * sizeof *set->words);
}

void rankset_unite(struct rankset *set, const struct rankset *with)
{
    for (size_t i = 0; i < word_count(set); i++)
        set->words[i] |= with->words[i];
}

void rankset_intersect(struct rankset *set, const struct rankset *with)
{
    for (size_t i = 0; i < word_count(set); i++)
        set->words[i] &= with->words[i];
}

void rankset_subtract(struct rankset *set, const struct rankset *other)
{
    for (size_t i = 0; i < word_count(set); i++)
        set->words[i] &= ~other->words[i];
}

void rankset_complement(struct rankset *set, const struct rankset *of)
{
    for (size_t i = 0; i < word_count(set); i++)
        set->words[i] = ~of->words[i];
    if (set->size % WORD_BITS)
        set->words[set->size / WORD_BITS] &= bit_of(set->size) - 1;
}

bool rankset_equal(const struct rankset *one, const struct rankset *other)
{
    return !memcmp(one->words, other->words, word_count(one) * sizeof *one->words);
}

bool rankset_within(const struct rankset *part, const struct rankset *whole)
{
    for (size_t i = 0; i < word_count(part); i++)
        if (part->words[i] & ~whole->words[i])
            return false;
    return true;
}

bool rankset_empty(const struct rankset *set)
{
    return rankset_next(set, 0) == set->size;
}

uint32_t rankset_count_below(const struct rankset *set, uint32_t rank)
{
    int count = 0;
    for (size_t i = 0; i < rank / WORD_BITS; i++)
        count += __builtin_popcountll(set->words[i]);
    if (rank % WORD_BITS)
        count += __builtin_popcountll(set->words[rank / WORD_BITS] & (bit_of(rank) - 1));
    return (uint32_t)count;
}

uint32_t rankset_count(const struct rankset *set)
{
    return rankset_count_below(set, set->size);
}

/* The first rank from `rank` on whose bit differs from those of `skipped`. */
static uint32_t scan(const struct rankset *set, uint32_t rank, uint64_t skipped)
{
    while (rank < set->size) {
        uint64_t rest = (set->words[rank / WORD_BITS] ^ skipped) >> (rank % WORD_BITS);
        if (rest)
            return MIN(rank + (uint32_t)__builtin_ctzll(rest), set->size);
        rank += WORD_BITS - rank % WORD_BITS;
    }
    return set->size;
}

uint32_t rankset_next(const struct rankset *set, uint32_t rank)
{
    return scan(set, rank, 0);
}

uint32_t rankset_next_absent(const struct rankset *set, uint32_t rank)
{
    return scan(set, rank, UINT64_MAX);
}

struct run {
    uint32_t first;
    uint32_t end;
};

/* Moves on to the next run of members, starting from an all-zero run. */
static bool next_run(const struct rankset *set, struct run *run)
{
    run->first = rankset_next(set, run->end);
    run->end = rankset_next_absent(set, run->first);
    return run->first < set->size;
}

uint32_t rankset_at(const struct rankset *set, uint32_t index)
{
    for (struct run run = {0}; next_run(set, &run); index -= run.end - run.first)
        if (index < run.end - run.first)
            return run.first + index;
    return set->size;
}

static size_t run_count(const struct rankset *set)
{
    size_t count = 0;
    for (struct run run = {0}; next_run(set, &run);)
        count++;
    return count;
}

uint8_t *rankset_pack(const struct rankset *set, size_t *length)
{
    size_t needed = run_count(set) * RUN_BYTES;
    uint8_t *bytes = malloc(needed + 1);
    *length = bytes ? needed : 0;
    struct cursor cursor = cursor_over(bytes, *length);
    for (struct run run = {0}; bytes && next_run(set, &run);) {
        cursor_put(&cursor, run.first, 4);
        cursor_put(&cursor, run.end - run.first, 4);
    }
    return bytes;
}

static void add_run(struct rankset *set, struct run run)
{
    for (uint32_t rank = run.first; rank < run.end;) {
        bool whole_word = rank % WORD_BITS == 0 && run.end - rank >= WORD_BITS;
        set->words[rank / WORD_BITS] |= whole_word ? UINT64_MAX : bit_of(rank);
        rank += whole_word ? WORD_BITS : 1;
    }
}

bool rankset_unpack(struct rankset *set, const uint8_t *bytes, size_t length)
{
    rankset_clear(set);
    struct cursor cursor = cursor_over(bytes, length);
    for (uint64_t end = 0; cursor.left;) {
        uint64_t first = cursor_get(&cursor, 4);
        uint64_t count = cursor_get(&cursor, 4);
        if (cursor.failed || first < end || first + count > set->size) {
            rankset_clear(set);
            return false;
        }
        end = first + count;
        add_run(set, (struct run){(uint32_t)first, (uint32_t)end});
    }
    return true;
}

void rankset_describe(const struct rankset *set, rh_error *why)
{
    size_t runs = run_count(set);
    error_append(why, "%s", rankset_count(set) == 1 ? "rank" : "ranks");
    struct run run = {0};
    for (size_t i = 0; next_run(set, &run); i++) {
        if (i == RUNS_DESCRIBED) {
            error_append(why, " and %u more", rankset_count(set) - rankset_count_below(set, run.first));
            return;
        }
        error_append(why, "%s%u", i == 0 ? " " : i + 1 == runs ? " and " : ", ", run.first);
        if (run.end - run.first > 1)
            error_append(why, "-%u", run.end - 1);
    }
}
