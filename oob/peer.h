/* The peer table. A rank that has never been used is only its entry in the job's table and a few bits; it
 * gets a `struct peer` on first use, which then lasts as long as the control plane. */
#pragma once

#include "base/map.h"
#include "oob/dial.h"
#include "oob/flow.h"
#include "oob/rails.h"
#include "oob/uri.h"

struct peer {
    struct list node;
    struct oob *oob;
    rh_peer number;
    const char *job;
    uint32_t rank;

    Wire__Card *card;      /* NULL until it is known */
    struct uri *given;     /* addresses from the user, or NULL */
    struct address proven; /* where it was last reached, or called from */
    rh_status verdict;     /* RH_OK, or why there will be no more rails */

    struct dial control;
    struct connection *connection; /* NULL if there is none */
    unsigned needs;                /* enum need */
    struct child *child;           /* NULL unless it is one */
    bool in_lobby;                 /* it waits for a referral */
    nanos rejected_until;          /* it would not be this rank's parent */
    nanos missing_since;           /* from the tree, while the root probes it */

    struct dial rails;
    struct rail_wish wish;
    struct flow flows[LANE_COUNT];
    struct list lookups;   /* of its values, by this process */
    struct list interests; /* of this process's values, by it */
};

struct peers {
    struct map by_number;
    struct list all;
};

struct peer_label {
    char text[CHANNEL_PEER_NAME_MAX];
};

void peers_free(struct oob *oob);

/* NULL if it has never been used. */
struct peer *peer_find(const struct oob *oob, rh_peer number);

/* NULL if the number is no rank, or after oob_out_of_memory(). */
struct peer *peer_get(struct oob *oob, rh_peer number);

/* Takes a copy, and forgets what it knew of another incarnation. */
void peer_set_card(struct peer *peer, const Wire__Card *card);

uint64_t peer_incarnation(const struct peer *peer);
bool peer_shares_host(const struct peer *peer);

/* Such as "train.3 on node2". */
struct peer_label peer_label(const struct oob *oob, rh_peer number);

/* Ends the rails with this peer, and tells the runtime, unless that has happened. */
void peer_end(struct peer *peer, const rh_error *why);

/* The process is gone, so ends everything else too. The peer need never have been used. */
void peer_depart(struct oob *oob, rh_peer number, const rh_error *why);

/* For an operation that comes after the verdict. */
rh_status peer_describe_verdict(const struct peer *peer, rh_error *why);
