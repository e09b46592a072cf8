/* What tagged messages keep: for one endpoint, and for the whole data plane. */
#pragma once

#include "dataplane/tag/credit.h"
#include "dataplane/tag/match.h"

struct tag_peer {
    struct credit credit;
    struct list backlog; /* sends that wait for credit, and what is behind them */
    size_t sends_ahead;  /* in the backlog, or awaiting a CTS */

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
    struct list posted_for_any; /* receives from RH_ANY_PEER */
    struct map handlers;
    struct list handling; /* endpoints that wait for their handlers to run */
    struct list starved;  /* endpoints that were refused credit */
    size_t granted;       /* credit beyond the guaranteed shares, against data.receive_budget */
    size_t fragments_out;
};
