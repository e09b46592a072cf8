/* The state of the etcd store. It talks to one member at a time, and after any failure begins anew with the
 * next (connection.c).
 *
 * Every transaction also writes the head key, so a server has seen all that was committed once its watch has
 * come to the head's revision. Every transaction is guarded by this server's own record, which each new
 * connection writes again. So one whose answer was lost has either taken effect by then, or never will. */
#pragma once

#include "cli/serve/etcd/etcd_store.h"
#include "cli/serve/etcd/grpc.h"
#include "cli/serve/etcd/txn.h"

#include <event2/util.h>

#define HEAD_KEY "head"
#define TXN_PATH "/etcdserverpb.KV/Txn"

struct etcd_store {
    struct store store;
    struct etcd_cluster cluster;
    struct event_base *loop;
    etcd_outcome_fn *tell;
    char *prefix;
    char *presence_key;
    struct blob *presence;

    /* The connection. */
    struct grpc_channel *channel; /* NULL between two */
    size_t attempts;              /* ever, which chooses the member */
    size_t slow_answers;          /* calls that have timed out since one was answered quickly */
    size_t refusals;              /* failures in a row that no waiting will mend */
    char **causes;                /* of each member's last failure, or NULL */
    uint64_t lease;
    uint64_t presence_revision; /* 0 until this connection has written it */
    bool is_watching;
    struct event *tick;
    nanos began;
    nanos renewed_at;
    nanos confirmed_at; /* when the directory was last known to be current */
    bool has_warned;
    rh_error trouble;

    /* The directory. */
    char head[32]; /* its format version and its id; empty until it is known */
    uint64_t cluster_id;
    uint64_t revision; /* up to which records have been reported; 0 until all have been once */
    bool has_reported; /* any record */
    bool has_started;

    /* The server's transaction, or NULL. */
    const struct store_transaction *transaction;
    enum { TXN_UNSENT, TXN_SENT, TXN_ANSWERED } state;
    enum store_outcome outcome;
    uint64_t outcome_revision; /* which the watch must reach first */
    unsigned timeouts;         /* of transactions in a row */

    /* The last revision that a probe has found, and when it was asked for. */
    enum { PROBE_NONE, PROBE_SENT, PROBE_ANSWERED } probe;
    uint64_t probed_revision;
    nanos probed_at;
};

/* ---- connection.c ---- */

void etcd_connect(struct etcd_store *self);
void etcd_tick(evutil_socket_t fd, short events, void *owner);

/* ---- mirror.c ---- */

/* Reads all records, unless it has, and then watches them. */
void etcd_mirror(struct etcd_store *self);

/* The records will be read again. */
void etcd_forget_records(struct etcd_store *self);

/* ---- etcd_store.c ---- */

void etcd_send(struct etcd_store *self, const struct grpc_method *method, struct txn *txn, nanos timeout);

/* Sends or finishes the server's transaction, if its time has come. */
void etcd_advance(struct etcd_store *self);
