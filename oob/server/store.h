/* A store holds a server's records, each under a key, and numbers its transactions with revisions that only
 * grow. The server writes one transaction at a time, and learns of every record from the store, even of its
 * own. All of this happens on the event thread.
 *
 * The library has one store, which keeps nothing. `railhead serve` brings those for SQLite and etcd. */
#pragma once

#include "oob/oob.h"

struct store_write {
    const char *key;
    const ProtobufCBinaryData *record; /* NULL removes it */
};

/* It holds if the record still has this revision, which is 0 for none. A guard on a prefix holds if no record
 * under it has a later one. */
struct store_guard {
    const char *key;
    uint64_t revision;
    bool is_prefix;
};

/* It lasts until store_finish(). No key is written twice. */
struct store_transaction {
    const struct store_write *writes;
    size_t write_count;
    const struct store_guard *guards; /* only a shared store has any */
    size_t guard_count;
    bool has_values; /* otherwise it is better lost at a restart than refused */
};

enum store_outcome {
    STORE_COMMITTED,
    STORE_OUTDATED, /* a guard failed, or nobody knows what happened; it can no longer take effect */
    STORE_FAILED,
};

struct store {
    const struct store_calls *calls;
    struct oob *oob; /* set by oob_serve() */
    bool shared;
    size_t operations_max; /* writes in a transaction, and likewise guards */
    nanos clock_offset;    /* from clock_now() to the time since 1970 */
};

struct store_calls {
    /* A shared store keeps `presence` written for as long as this server is in touch with it. */
    rh_status (*start)(struct store *store, const struct store_write *presence, rh_error *why);

    /* A shared store finishes even an empty transaction only once it has reported all earlier ones. */
    void (*commit)(struct store *store, const struct store_transaction *transaction);

    /* After the loop has stopped. A transaction that it has is then never finished. */
    void (*destroy)(struct store *store);
};

/* Makes this process serve from `store`, which it takes over whatever the outcome. Call it before oob_join().
 */
rh_status oob_serve(struct oob *oob, struct store *store, rh_error *why);

/* ---- What a store reports. The first thing is all its records, and then store_loaded(). ---- */

/* False if the record makes no sense. */
bool store_report(struct store *store, const struct store_write *write, uint64_t revision);

/* `id` is random, never 0, and lasts as long as the records do. */
void store_loaded(struct store *store, uint64_t id, uint64_t revision);

/* All records of this revision have been reported. */
void store_settle(struct store *store, uint64_t revision);

/* It has missed something, and will report all records again. */
void store_reset(struct store *store);

/* `cause` explains a failure. */
void store_finish(struct store *store, enum store_outcome outcome, uint64_t revision, const char *cause);

/* For a store that is not shared: reports the transaction's records, settles, and finishes. */
void store_finish_alone(struct store *store, const struct store_transaction *transaction, uint64_t revision);

/* Why it cannot be used for now, or NULL. The text lasts until the next call. */
void store_set_trouble(struct store *store, const char *trouble);
