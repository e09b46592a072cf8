/* This builds a server's next transaction. A read sees the directory as the writes so far would leave it, and
 * guards the record, so that the transaction commits only if no other server has changed what it relied on.
 */
#pragma once

#include "oob/kvs/state.h"
#include "oob/server/store.h"

/* No single step of building one needs more writes or guards than this. */
enum { STEP_OPERATIONS = 6 };

struct transaction {
    struct oob *oob;
    const struct store *store;
    struct treap by_key;
    struct list all;
    size_t write_count;
    size_t guard_count;
    size_t bytes;    /* of the values that it writes */
    size_t growth;   /* of the directory, at most */
    uint32_t values; /* written so far, which gives each its index */
    struct store_transaction packed;
};

void transaction_begin(struct transaction *transaction, struct oob *oob, const struct store *store);

/* It may be ended more than once. */
void transaction_end(struct transaction *transaction);

/* Whether another step fits. */
bool transaction_has_room(const struct transaction *transaction);

/* For a step that has read but decides nothing: the second drops what was guarded since the first. */
const struct list *transaction_mark(const struct transaction *transaction);
void transaction_rewind(struct transaction *transaction, const struct list *mark);

/* NULL if there is no such record. What they give lasts until that record is written again. */
const Record__Value *transaction_value(struct transaction *transaction, const char *name, uint64_t owner);
const Record__Member *transaction_member(struct transaction *transaction, uint64_t incarnation);
const Record__Horizon *transaction_horizon(struct transaction *transaction);

/* Relies on all values with this name, as the directory has them. False if it has written one of them. */
bool transaction_rely_on_name(struct transaction *transaction, const char *name);

/* The first is also true if a shared store is to guard that value. */
bool transaction_has_touched(const struct transaction *transaction, const char *name, uint64_t owner);
bool transaction_has_written(const struct transaction *transaction, const char *name, uint64_t owner);

/* These copy the record, and NULL removes it. The first gives the value's index. */
uint32_t transaction_write_value(struct transaction *transaction, const char *name, uint64_t owner,
                                 const Record__Value *value);
void transaction_write_member(struct transaction *transaction, uint64_t incarnation,
                              const Record__Member *member);
void transaction_write_horizon(struct transaction *transaction, const Record__Horizon *horizon);

/* NULL after oob_out_of_memory(). */
const struct store_transaction *transaction_pack(struct transaction *transaction);
