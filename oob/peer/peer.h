/* This is the peer table. A rank that has never been used is only its entry in the address table and a few
 * bits; it gets a `struct peer` on first use, which then lasts as long as the control plane. Outside the
 * tree, a peer lasts as long as its session. */
#pragma once

#include "oob/core/env.h"
#include "oob/core/map_entry.h"
#include "oob/naming/uri.h"
#include "proto/control.pb-c.h"

/* With a peer outside the tree; see dynamic/session.h. */
struct session {
    char job[JOB_NAME_MAX + 1]; /* empty until a process that was given by address alone has said it */
    uint64_t own;
    uint64_t theirs; /* 0 until they have met */
    bool met;
    bool numbered; /* the runtime has its number, even before they have met */
    bool with_server;
    bool between_servers; /* so each goes by its alias */
    uint64_t directory;   /* that it serves */
    bool shares_directory;
    bool has_connected;
    rh_status absence; /* a rank's last final status, which holds until it is met again */
    nanos unconnected_since;

    struct list connect_requests;
    nanos probed_at; /* for a rival to its name; NEVER if there is none */
    bool answered;

    /* See dynamic/successor.h. */
    bool by_name; /* its addresses came from the server */
    bool watched;
    nanos met_at;
    nanos troubled_since;

    bool ended;
    bool timed_out;
    rh_status goodbye; /* what the peer has yet to be told, or RH_OK */
    nanos ended_at;
    struct timer timer;
};

struct peer {
    struct list node;
    struct oob *oob;
    rh_peer number;
    const char *job;
    uint32_t rank;
    struct session *session; /* NULL for a rank of the tree */

    Wire__Card *card;           /* NULL until it is known */
    struct uri *given;          /* addresses from the user, or NULL */
    struct address proven;      /* where it was last reached; or called from, and then without a port */
    struct address proven_from; /* this end of that connection */
    struct address direct;      /* where it was reached, or called from, with no proxy on the way */
    bool proxied;               /* some connection with it has gone through one */
    rh_status final_status;     /* RH_OK, or why there will be no more rails */
    bool messages_ended;
    struct connection *connection; /* for control messages; NULL if there is none */
    unsigned needs;                /* for that connection, as a set of enum need */

    /* What the layers above keep for it. */
    struct dial *control;
    struct dial *rails;
    struct job_peer *member;
    struct routing_peer *routing;
    struct kvs_peer *kvs;
    struct handover_peer *handover;
    struct client *client;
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

/* Whether the runtime has this peer's number, and has had no final status on it. Always true in the tree. */
bool peer_is_known(const struct peer *peer);

/* Gives a rank the card that the address table has for it, if there is a table. */
void peer_fill_card(struct peer *peer);

/* RH_OK while operations with it can start. */
rh_status peer_status(const struct peer *peer);

/* For an operation: NULL with a diagnosis if there is no such peer any more. */
struct peer *peer_for_use(struct oob *oob, rh_peer number, rh_error *why);

/* Takes a copy, unless it knows as much already, and forgets what it knew of another incarnation. */
void peer_set_card(struct peer *peer, const Wire__Card *card);

/* The same for one that the peer has sent later, which may be NULL or unsound. */
void peer_take_card(struct peer *peer, const Wire__Card *card);

uint64_t peer_incarnation(const struct peer *peer);

/* The job by which the peer knows this process. */
const char *peer_own_job(const struct peer *peer);

/* As far as its card shows: hosts that are cloned from one snapshot look like one. */
bool peer_shares_host(const struct peer *peer);

/* Such as "train.3 on node2". */
struct peer_label peer_name(const struct peer *peer);
struct peer_label peer_label(const struct oob *oob, rh_peer number);

/* Fails the lookups and user messages that are under way with it, unless that has happened. */
void peer_end_messages(struct peer *peer, const rh_error *why);

/* Three degrees of an end, each with those before it: no more operations start; the runtime is told, unless
 * there has been a final status; no more routed messages pass. */
void peer_cut_off(struct peer *peer, const rh_error *why);
void peer_end(struct peer *peer, const rh_error *why);
void peer_stop_routing(struct peer *peer, const rh_error *why);

/* Tells the runtime of the end of a rank that has never been used. */
void peer_report_unused(struct oob *oob, rh_peer number, const rh_error *why);

/* Tells the driver that a peer has certainly ended, ahead of its final status. */
void peer_report_death(struct oob *oob, rh_peer number);
