/* What tagged messages keep: for one endpoint, and for the whole data plane. */
#pragma once

#include "dataplane/tag/credit.h"
#include "dataplane/tag/match.h"

struct tag_peer {
    struct credit credit;
    struct list backlog;     /* sends that wait for credit, and what is behind them */
    size_t sends_ahead;      /* in the backlog, or awaiting a CTS */
    size_t team_sends_ahead; /* among those */

    struct list posted;          /* receives */
    struct request *interrupted; /* a receive that was matched when its rail failed */
    struct list rendezvous;      /* unexpected messages whose sender waits for a CTS */
    struct list handled;         /* unexpected messages for handlers */
    size_t unexpected_count;     /* that point to it */
    size_t rts_count;
    size_t unmatched;
    size_t pulling;

    struct list in_handling;
    struct list in_starved;
};

struct tag_space {
    struct matcher matcher;
    struct matcher team_matcher; /* so that the program's receives never see a team's messages */
    struct list posted_for_any;  /* receives from RH_ANY_PEER */
    struct map handlers;
    struct list handling; /* endpoints that wait for their handlers to run */
    struct list starved;  /* endpoints that were refused credit */
    size_t granted;       /* credit beyond the guaranteed shares, against data.receive_budget */
    size_t fragments_out;
};

static inline struct matcher *tag_matcher(struct tag_space *space, bool of_team)
{
    return of_team ? &space->team_matcher : &space->matcher;
}
