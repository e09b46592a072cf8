#include "oob/server/transaction.h"

#include <stdlib.h>
#include <string.h>

/* etcd takes 1.5 MiB by default. */
enum { BYTES_MAX = 1024 * 1024 };

/* A key that the transaction has written or guarded. A name's prefix is one too, and counts as written if a
 * key under it is. */
struct touched {
    struct treap_node node;
    struct list in_all;
    bool is_prefix;
    bool guarded;
    uint64_t revision;
    bool written;
    struct blob *packed; /* NULL for a removal, as is `record` */
    ProtobufCMessage *record;
    ProtobufCBinaryData bytes;
    char key[];
};

void transaction_begin(struct transaction *transaction, struct oob *oob, const struct store *store)
{
    *transaction = (struct transaction){.oob = oob, .store = store};
    list_init(&transaction->all);
}

static void drop_record(struct touched *touched)
{
    blob_release(touched->packed);
    protobuf_c_message_free_unpacked(touched->record, NULL);
}

void transaction_end(struct transaction *transaction)
{
    list_for_each (touched, &transaction->all, struct touched, in_all) {
        drop_record(touched);
        free(touched);
    }
    free((void *)transaction->packed.writes);
    free((void *)transaction->packed.guards);
    transaction_begin(transaction, transaction->oob, transaction->store);
}

bool transaction_has_room(const struct transaction *transaction)
{
    size_t operations = MAX(transaction->write_count, transaction->guard_count) + STEP_OPERATIONS;
    return operations <= transaction->store->operations_max && transaction->bytes < BYTES_MAX &&
           transaction->values + STEP_OPERATIONS <= 1U << VERSION_INDEX_BITS && !transaction->oob->failure;
}

static struct touched *find(const struct transaction *transaction, const char *key)
{
    struct treap_node *node = treap_find(&transaction->by_key, key);
    return node ? CONTAINER_OF(node, struct touched, node) : NULL;
}

static struct touched *touch(struct transaction *transaction, const char *key, bool is_prefix)
{
    struct touched *touched = find(transaction, key);
    if (touched)
        return touched;
    touched = oob_allocate(transaction->oob, sizeof *touched + strlen(key) + 1);
    if (!touched)
        return NULL;
    touched->node.name = memcpy(touched->key, key, strlen(key) + 1);
    touched->is_prefix = is_prefix;
    treap_insert(&transaction->by_key, &touched->node);
    list_append(&transaction->all, &touched->in_all);
    return touched;
}

const struct list *transaction_mark(const struct transaction *transaction)
{
    return transaction->all.previous;
}

void transaction_rewind(struct transaction *transaction, const struct list *mark)
{
    for (struct list *node = mark->next, *next; node != &transaction->all; node = next) {
        struct touched *touched = CONTAINER_OF(node, struct touched, in_all);
        next = node->next;
        transaction->guard_count -= touched->guarded;
        treap_remove(&transaction->by_key, &touched->node);
        list_remove(node);
        free(touched);
    }
}

/* ---- Reading ---- */

static void guard(struct transaction *transaction, const char *key, bool is_prefix, uint64_t revision)
{
    struct touched *touched = transaction->store->shared ? touch(transaction, key, is_prefix) : NULL;
    if (!touched || touched->guarded)
        return;
    touched->guarded = true;
    touched->revision = revision;
    transaction->guard_count++;
}

static const void *read_record(struct transaction *transaction, const char *key, const void *stored,
                               uint64_t revision)
{
    const struct touched *touched = find(transaction, key);
    if (touched && touched->written)
        return touched->record;
    guard(transaction, key, false, revision);
    return stored;
}

const Record__Value *transaction_value(struct transaction *transaction, const char *name, uint64_t owner)
{
    const struct entry *entry = directory_entry(&transaction->oob->kvs->directory, name, owner);
    return read_record(transaction, record_key(RECORD_VALUE, name, owner).text, entry ? &entry->record : NULL,
                       entry_revision(entry));
}

const Record__Member *transaction_member(struct transaction *transaction, uint64_t incarnation)
{
    const struct member_record *member = directory_member(&transaction->oob->kvs->directory, incarnation);
    return read_record(transaction, record_key(RECORD_MEMBER, "", incarnation).text,
                       member ? member->record : NULL, member ? member->revision : 0);
}

const Record__Horizon *transaction_horizon(struct transaction *transaction)
{
    const struct directory *directory = &transaction->oob->kvs->directory;
    return read_record(transaction, record_key(RECORD_HORIZON, "", 0).text, &directory->horizon,
                       directory->horizon_revision);
}

/* A guard on a prefix misses removals, so the entry that counts has its own. */
bool transaction_rely_on_name(struct transaction *transaction, const char *name)
{
    const struct directory *directory = &transaction->oob->kvs->directory;
    struct record_key prefix = record_key_prefix(name);
    const struct touched *touched = find(transaction, prefix.text);
    if (touched && touched->written)
        return false;
    guard(transaction, prefix.text, true, directory->revision);
    const struct entry *latest = topic_latest(directory_topic(directory, name));
    if (latest)
        transaction_value(transaction, name, latest->owner);
    return true;
}

bool transaction_has_touched(const struct transaction *transaction, const char *name, uint64_t owner)
{
    return find(transaction, record_key(RECORD_VALUE, name, owner).text);
}

bool transaction_has_written(const struct transaction *transaction, const char *name, uint64_t owner)
{
    const struct touched *touched = find(transaction, record_key(RECORD_VALUE, name, owner).text);
    return touched && touched->written;
}

/* ---- Writing ---- */

static void write_record(struct transaction *transaction, const char *key, const ProtobufCMessage *record)
{
    struct touched *touched = touch(transaction, key, false);
    struct blob *packed = record ? blob_pack(record) : NULL;
    ProtobufCMessage *copy =
        packed ? protobuf_c_message_unpack(record->descriptor, NULL, packed->length, packed->bytes) : NULL;
    if (!touched || (record && !copy)) {
        blob_release(packed);
        protobuf_c_message_free_unpacked(copy, NULL);
        oob_out_of_memory(transaction->oob);
        return;
    }
    drop_record(touched);
    touched->packed = packed;
    touched->record = copy;
    transaction->write_count += !touched->written;
    transaction->bytes += packed ? packed->length : 0;
    touched->written = true;
}

uint32_t transaction_write_value(struct transaction *transaction, const char *name, uint64_t owner,
                                 const Record__Value *value)
{
    struct touched *prefix = touch(transaction, record_key_prefix(name).text, true);
    if (prefix)
        prefix->written = true;
    struct record_key key = record_key(RECORD_VALUE, name, owner);
    if (!value) {
        write_record(transaction, key.text, NULL);
        return 0;
    }
    Record__Value indexed = *value;
    indexed.index = transaction->values++;
    write_record(transaction, key.text, &indexed.base);
    return indexed.index;
}

void transaction_write_member(struct transaction *transaction, uint64_t incarnation,
                              const Record__Member *member)
{
    write_record(transaction, record_key(RECORD_MEMBER, "", incarnation).text, member ? &member->base : NULL);
}

void transaction_write_horizon(struct transaction *transaction, const Record__Horizon *horizon)
{
    write_record(transaction, record_key(RECORD_HORIZON, "", 0).text, &horizon->base);
}

const struct store_transaction *transaction_pack(struct transaction *transaction)
{
    struct store_transaction *packed = &transaction->packed;
    struct store_write *writes =
        oob_allocate(transaction->oob, (transaction->write_count + 1) * sizeof *writes);
    struct store_guard *guards =
        oob_allocate(transaction->oob, (transaction->guard_count + 1) * sizeof *guards);
    packed->writes = writes;
    packed->guards = guards;
    if (!writes || !guards || transaction->oob->failure)
        return NULL;
    list_for_each (touched, &transaction->all, struct touched, in_all) {
        if (touched->guarded)
            guards[packed->guard_count++] =
                (struct store_guard){touched->key, touched->revision, touched->is_prefix};
        if (touched->packed)
            touched->bytes = (ProtobufCBinaryData){touched->packed->length, touched->packed->bytes};
        if (touched->written && !touched->is_prefix)
            writes[packed->write_count++] =
                (struct store_write){touched->key, touched->packed ? &touched->bytes : NULL};
    }
    return packed;
}
