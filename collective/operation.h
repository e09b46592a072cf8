/* An operation is one call on a team, from its start to its completion. A team runs its operations in order.
 *
 * An operation is a series of runs. Most have one. If the members turn out to differ, further runs find out
 * how. A uniform operation ends with a barrier, so a member that passes it knows that all have the result.
 * One that has the result when the team is revoked cannot tell whether others have passed, and lets the
 * agreement decide. */
#pragma once

#include "collective/team.h"

enum phase {
    PHASE_QUEUED,
    PHASE_WORKING,
    PHASE_EXCHANGING_COUNTS, /* these two follow a mismatch */
    PHASE_EXCHANGING_CALLS,
    PHASE_COMMITTING,
    PHASE_ABORTED,   /* it waits for its transfers to end */
    PHASE_UNCERTAIN, /* ... and for the agreement */
};

/* Beside the collectives, as the `kind` of a call. */
enum { CALL_SPLIT = COLLECTIVE_KINDS, CALL_ADMIT, CALL_SHRINK, CALL_KINDS };

enum { CALL_UNEVEN = 1 << 0, CALL_UNIFORM = 1 << 1, CALL_BIG_ENDIAN = 1 << 2 };

/* What all members must agree on. */
struct call_summary {
    uint8_t kind;
    uint8_t type;
    uint8_t reduction;
    uint8_t flags;
    uint32_t root;
    uint64_t count;
    uint64_t counts; /* a hash of uneven ones that all members know */
};

struct operation;

/* For an operation that makes a team. */
struct maker {
    /* After each run, starts the next and returns true, or returns false if the result is there. Optional. */
    bool (*continues)(struct operation *operation);

    /* With the result, these give the team's id, or 0 if there is none to make; and the team, or NULL. */
    uint64_t (*id)(const struct operation *operation);
    struct team *(*make)(struct operation *operation, uint64_t id);
};

struct operation {
    struct list node;
    struct team *team;
    void *owner;
    size_t size; /* of this allocation */
    uint64_t number;
    enum phase phase;
    bool cancelled;
    struct call_summary summary;
    uint64_t signature;
    struct collective collective;

    const struct maker *maker;
    rh_team **made;

    uint8_t *memory;   /* from malloc: the saved input, or whatever a maker needs */
    bool saved;        /* the input is in there, and goes back after a failure */
    uint8_t *exchange; /* from malloc, after a mismatch */
    bool has_counts;   /* the exchange has got as far as those */

    _Alignas(8) uint8_t extra[];
};

/* The caller then fills in the collective, or a maker, and submits it. NULL if memory ran out. */
struct operation *operation_new(struct team *team, unsigned kind, size_t extra, void *owner);
void operation_submit(struct operation *operation);
void operation_free(struct operation *operation);

/* Starts a run for the oldest operation. */
void operation_run(struct operation *operation, const struct collective *collective);

/* Revokes the team, since the operation cannot go on. */
void operation_lacks_memory(struct operation *operation);

/* Takes the team's operations as far as they can go. */
void operations_progress(struct team *team);

static inline struct operation *operation_oldest(const struct team *team)
{
    return list_first(&team->operations, struct operation, node);
}

/* The id of a team that others may make, because this process has the result of its operation. Else 0. */
uint64_t operation_uncertain_team(const struct team *team);

/* Appends, for example, "allreduce of 100 float32 by sum". */
void call_describe(const struct call_summary *summary, rh_error *why);

/* ---- mismatch.c ---- */

/* Starts the next run that finds out how the members differ. Once they are done, it returns false. */
bool mismatch_continues(struct operation *operation);
void mismatch_describe(const struct operation *operation, rh_error *why);
