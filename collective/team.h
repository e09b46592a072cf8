/* A team, as the files of this folder share it. A team belongs to `teams`. After the program has destroyed
 * it, it lasts until its agreement has ended, and then leaves a tombstone. */
#pragma once

#include "collective/algorithm/run.h"
#include "collective/teams.h"

enum presence { PRESENCE_UNKNOWN, PRESENCE_ABSENT, PRESENCE_PRESENT };

struct member {
    enum condition condition;
    bool expelling; /* this process has yet to give it up */
    enum presence presence;

    /* For the agreement. */
    Team__Notice *promise; /* made to this process */
    bool accepted;         /* this process's proposal */
    bool asked;            /* it waits to hear the outcome from this process */
    bool survives;         /* according to the decision */
};

enum agreement_state {
    AGREEMENT_IDLE,
    AGREEMENT_FOLLOWING,
    AGREEMENT_GATHERING, /* promises, as the coordinator */
    AGREEMENT_PROPOSING,
    AGREEMENT_DECIDED,
    AGREEMENT_RESIGNED, /* this process is out */
};

struct agreement {
    enum agreement_state state;
    int coordinator;
    bool accept_due;
    enum condition departure; /* what this process says of itself, if it is out */

    /* The last proposal that this process has accepted, or the decision. */
    bool has_outcome;
    Team__Outcome outcome;
    Team__Losses losses;
};

#define NOT_REVOKED UINT64_MAX

struct team {
    struct teams *teams;
    struct list in_all;
    struct list in_due;
    uint64_t id;
    char name[RH_TEAM_NAME_MAX];
    int rank;
    int size;
    rh_peer *peers; /* RH_ANY_PEER for a member that this process has not met */
    struct member *members;
    uint32_t *listed; /* room for a list of losses */

    bool forming;   /* this process is a newcomer, and not all members have welcomed it */
    bool disturbed; /* a member has said something else meanwhile, so the rest may never do so */
    bool destroyed; /* by the program */
    bool shrunk;    /* the program has asked for its successor */

    /* Each is the number of the last collective that has got so far. */
    uint64_t started;
    uint64_t entered;
    uint64_t has_result;
    struct list operations;

    int lost;      /* members that are not well */
    int expelling; /* members with that flag */
    uint64_t revoked_from;
    uint64_t partners_know; /* revoked_from, as they were last told it */
    rh_error cause;
    struct agreement agreement;

    uint64_t query;
    struct run run;
};

static inline const struct transport *team_transport(const struct team *team)
{
    return &team->teams->env.transport;
}

static inline void team_schedule(struct team *team)
{
    list_append_once(&team->teams->due, &team->in_due);
}

/* A receive that nothing matches makes the transport find out whether the member can still be reached. */
static inline void team_watch(const struct team *team, int rank)
{
    const struct transport *transport = team_transport(team);
    transport->receive(transport->user,
                       &(struct transfer){.peer = team->peers[rank], .tag = team->id | TAG_WATCH});
}

static inline bool team_trusts(const struct team *team, int rank)
{
    return team->members[rank].condition < MEMBER_UNREACHABLE;
}

static inline bool team_has_concluded(const struct team *team)
{
    return team->agreement.state >= AGREEMENT_DECIDED;
}

static inline bool team_goes_on_without_us(const struct team *team)
{
    return team->agreement.state == AGREEMENT_RESIGNED ||
           (team->agreement.state == AGREEMENT_DECIDED && !team->members[team->rank].survives);
}

/* ---- team.c ---- */

/* Every member works out the same id for a team. */
uint64_t team_id_from(uint64_t origin, uint64_t number, uint64_t variant);
uint64_t team_successor_id(const struct team *team);

struct team *team_find(const struct teams *teams, uint64_t id);

/* The caller fills in `peers`, and then opens it. Its collectives count on from `completed`. */
struct team *team_new(struct teams *teams, uint64_t id, const char *name, int rank, int size,
                      uint64_t completed);
void team_open(struct team *team);
void team_free(struct team *team);

/* Makes a member of one team a member of another, which is not open yet. */
void team_inherit(struct team *team, int rank, const struct team *parent, int parent_rank);

/* Ends a team that this process will never make, although members of `parent` may. */
void team_renounce(struct team *parent, uint64_t id, enum condition condition, bool tell_all);

/* -1 if the peer is no member. */
int team_rank_of(const struct team *team, rh_peer peer);

/* ---- derive.c ---- */

/* For a survivor of a decided agreement. NULL if memory ran out. */
struct team *team_make_successor(const struct team *parent);

/* ---- revocation.c ---- */

/* Makes collectives fail from this number on. Only the first cause is kept. */
void team_revoke(struct team *team, uint64_t from, const char *format, ...) PRINTF_LIKE(3, 4);

/* Revokes a team that has a lost member. */
void team_revoke_for_loss(struct team *team, uint64_t from);

/* Passes the revocation on to the partners in the butterfly, unless they know as much. */
void team_spread_revocation(struct team *team);

void team_note_condition(struct team *team, int rank, enum condition condition);

/* Takes in what another member knows. */
void team_note_losses(struct team *team, const Team__Losses *losses);

/* Asks the transport about every member. */
void team_review_members(struct team *team);

/* ---- agreement.c ---- */

/* Does what the team's state calls for. No collective may be under way that the revocation spares. */
void agreement_progress(struct team *team);

/* Takes over a promise. */
void agreement_take_promise(struct team *team, int from, Team__Notice *promise);
void agreement_take_prepare(struct team *team, int from);
void agreement_take_proposal(struct team *team, int from, const Team__Outcome *outcome);
void agreement_take_decision(struct team *team, int from, const Team__Outcome *outcome);

/* This process takes no further part, and tells the others that its condition is so. */
void agreement_resign(struct team *team, enum condition condition, const char *format, ...) PRINTF_LIKE(3, 4);

/* ---- absence.c ---- */

/* `team` is NULL if this process has no such team. */
void absence_answer(struct teams *teams, const struct team *team, rh_peer peer, const Team__Notice *query);
void absence_take_answer(struct team *team, int from, const Team__Notice *answer);
