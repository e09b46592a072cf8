/* The operations that make a team from members of another: split and shrink. */
#include "collective/operation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Split ---- */

struct choice {
    int32_t color;
    int32_t key;
};

struct place {
    int32_t key;
    int rank;
};

static const struct choice *choices_of(const struct operation *operation)
{
    return (const struct choice *)(const void *)operation->extra;
}

static uint64_t id_of_part(const struct operation *operation)
{
    int32_t color = choices_of(operation)[operation->team->rank].color;
    return color < 0 ? 0 : team_id_from(operation->team->id, operation->number, (uint64_t)color);
}

static int by_key_and_rank(const void *one, const void *other)
{
    const struct place *a = one;
    const struct place *b = other;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

static struct team *make_part(struct operation *operation, uint64_t id)
{
    const struct team *parent = operation->team;
    const struct choice *choices = choices_of(operation);
    struct place *places =
        (struct place *)(void *)(operation->extra + (size_t)parent->size * sizeof *choices);
    int32_t color = choices[parent->rank].color;
    int size = 0;
    for (int rank = 0; rank < parent->size; rank++)
        if (choices[rank].color == color)
            places[size++] = (struct place){choices[rank].key, rank};
    qsort(places, (size_t)size, sizeof *places, by_key_and_rank);
    int own = 0;
    while (places[own].rank != parent->rank)
        own++;

    char name[RH_TEAM_NAME_MAX];
    snprintf(name, sizeof name, "%.50s/%" PRId32, parent->name, color);
    struct team *part = team_new(parent->teams, id, name, own, size, 0);
    if (!part)
        return NULL;
    for (int rank = 0; rank < size; rank++)
        team_inherit(part, rank, parent, places[rank].rank);
    team_open(part);
    return part;
}

bool team_start_split(struct team *team, int color, int key, rh_team **made, void *owner)
{
    static const struct maker maker = {NULL, id_of_part, make_part};
    size_t extra = (size_t)team->size * (sizeof(struct choice) + sizeof(struct place));
    struct operation *operation = operation_new(team, CALL_SPLIT, extra, owner);
    if (!operation)
        return false;
    struct choice *own = (struct choice *)(void *)operation->extra + team->rank;
    *own = (struct choice){color, key};
    operation->collective = (struct collective){.kind = COLLECTIVE_ALLGATHER,
                                                .length = sizeof *own,
                                                .input = (uint8_t *)own,
                                                .output = operation->extra};
    operation->maker = &maker;
    operation->made = made;
    operation_submit(operation);
    return true;
}

/* ---- Shrink ---- */

static uint64_t id_of_successor(const struct operation *operation)
{
    return team_successor_id(operation->team);
}

struct team *team_make_successor(const struct team *parent)
{
    uint64_t id = team_successor_id(parent);
    int size = 0;
    int own = 0;
    for (int rank = 0; rank < parent->size; rank++) {
        size += parent->members[rank].survives;
        own += parent->members[rank].survives && rank < parent->rank;
    }
    struct team *successor =
        team_new(parent->teams, id, parent->name, own, size, parent->agreement.outcome.completed);
    if (!successor)
        return NULL;
    for (int rank = 0, next = 0; rank < parent->size; rank++)
        if (parent->members[rank].survives)
            team_inherit(successor, next++, parent, rank);
    team_open(successor);
    return successor;
}

static struct team *make_successor(struct operation *operation, uint64_t id)
{
    (void)id;
    return team_make_successor(operation->team);
}

bool team_start_shrink(struct team *team, rh_team **made, void *owner)
{
    static const struct maker maker = {NULL, id_of_successor, make_successor};
    struct operation *operation = operation_new(team, CALL_SHRINK, 0, owner);
    if (!operation)
        return false;
    operation->maker = &maker;
    operation->made = made;
    team->shrunk = true;
    operation_submit(operation);
    return true;
}
