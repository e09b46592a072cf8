/* Notices are the messages by which members run a team. This sends them, routes those that come, and answers
 * for teams that have ended. */
#pragma once

#include "collective/team.h"

enum { CONDITION_BITS = 3 };

static inline uint32_t loss_of(int rank, enum condition condition)
{
    return (uint32_t)rank << CONDITION_BITS | condition;
}

static inline int loss_rank(uint32_t loss)
{
    return (int)(loss >> CONDITION_BITS);
}

static inline enum condition loss_condition(uint32_t loss)
{
    return loss & ((1U << CONDITION_BITS) - 1);
}

/* A notice with its list of losses. It points into itself and into the team, until the next one is begun. */
struct draft {
    Team__Notice notice;
    Team__Losses losses;
};

/* Begins a notice that says all that this process knows of the team's failure. */
void notice_begin(struct draft *draft, struct team *team, Team__Kind kind);

/* The same for this process's last word on a team, which is the decision or its departure. In agreement.c. */
void agreement_draft_end(struct draft *draft, struct team *team);

void notice_send(struct teams *teams, rh_peer peer, const Team__Notice *notice);

/* Passes over this process, and members that it has given up or never met. */
void notice_tell(struct team *team, int rank, const Team__Notice *notice);

/* Hands a team the notices that came before it could take them. */
void notices_replay(struct team *team);

void notices_free(struct teams *teams);

/* Remembers that a team has ended here, with a notice that answers any member that asks. Without memory for
 * that, such a member waits until this process ends. */
void tombstone_add(struct teams *teams, const Team__Notice *answer);
