/* The peer table. A rank that has never been used is only its entry in the job's table and a few bits; it
 * gets a `struct peer` on first use, which then lasts as long as the control plane. Outside the tree, a peer
 * lasts as long as its association. */
#pragma once

#include "base/containers/map.h"
#include "oob/dial/dial.h"
#include "oob/dynamic/session.h"
#include "oob/handover/rails.h"
#include "oob/handover/sockets.h"
#include "oob/kvs/name_server.h"
#include "oob/kvs/values.h"
#include "oob/naming/uri.h"
#include "oob/routing/flow.h"

struct peer {
    struct list node;
    struct oob *oob;
    rh_peer number;
    const char *job;
    uint32_t rank;
    struct association *association; /* NULL for a rank of the tree */

    Wire__Card *card;           /* NULL until it is known */
    struct uri *given;          /* addresses from the user, or NULL */
    struct address proven;      /* where it was last reached; or called from, and then without a port */
    struct address proven_from; /* this end of that connection */
    struct address direct;      /* where it was reached, or called from, with no proxy on the way */
    bool proxied;               /* some connection with it has gone through one */
    uint32_t editions_sent;     /* of this process's card, in letters */
    rh_status verdict;          /* RH_OK, or why there will be no more rails */
    bool letters_ended;
    bool abort_told;
    bool abort_heard;
    bool stalled; /* the runtime has been told that letters to it go unanswered */

    struct dial control;
    struct connection *connection; /* NULL if there is none */
    unsigned needs;                /* enum need */
    struct child *child;           /* NULL unless it is one */
    bool in_lobby;                 /* it waits for a referral */
    nanos rejected_until;          /* it would not be this rank's parent */
    nanos contested_at;            /* when another process claimed its rank */
    nanos missing_since;           /* from the tree, while the root probes it */

    struct dial rails;
    struct rail_wish wish;
    struct sockets *sockets; /* NULL until one is asked for */
    struct flow flows[LANE_COUNT];
    struct list deliveries;     /* of parcels to it, oldest first */
    struct questions lookups;   /* of its values, by this process */
    struct questions interests; /* of this process's values, by it */
    struct list entries;        /* in the directory, which it owns */
    struct clock_reading clock; /* all zeros unless this process is its server */
};

struct peers {
    struct map by_number;
    struct list all;
};

struct peer_label {
    char text[CHANNEL_PEER_NAME_MAX];
};

/* NULL after oob_out_of_memory(). */
struct peer *peer_new(struct oob *oob, rh_peer number);

/* Lets another have its number. It must then be freed. */
void peer_unlist(struct peer *peer);
void peer_free(struct peer *peer);
void peers_free(struct oob *oob);

/* NULL if it has never been used. */
struct peer *peer_find(const struct oob *oob, rh_peer number);

/* NULL if the number is no rank, or after oob_out_of_memory(). */
struct peer *peer_get(struct oob *oob, rh_peer number);

/* RH_OK while operations with it can start. */
rh_status peer_status(const struct peer *peer);

/* For an operation: NULL with a diagnosis if there is no such peer any more. */
struct peer *peer_for_use(struct oob *oob, rh_peer number, rh_error *why);

/* Takes a copy, unless it knows as much already, and forgets what it knew of another incarnation. */
void peer_set_card(struct peer *peer, const Wire__Card *card);

/* The same for one that the peer has sent later, which may be NULL or unsound. */
void peer_take_card(struct peer *peer, const Wire__Card *card);

/* Its addresses or this host's have changed, so the ways to it are listed again. */
void peer_review_addresses(struct peer *peer);

uint64_t peer_incarnation(const struct peer *peer);

/* As far as its card shows: hosts that are cloned from one snapshot look like one. */
bool peer_shares_host(const struct peer *peer);

/* Such as "train.3 on node2". */
struct peer_label peer_name(const struct peer *peer);
struct peer_label peer_label(const struct oob *oob, rh_peer number);

/* Fails the lookups and parcels that are under way with it, unless that has happened. */
void peer_hush(struct peer *peer, const rh_error *why);

/* Four degrees of an end, each with those before it: no more operations start; the runtime is told, unless
 * there has been a verdict; no more letters pass; the control connection closes. For the last, the peer need
 * never have been used. */
void peer_cut_off(struct peer *peer, const rh_error *why);
void peer_end(struct peer *peer, const rh_error *why);
void peer_silence(struct peer *peer, const rh_error *why);
void peer_depart(struct oob *oob, rh_peer number, const rh_error *why);
