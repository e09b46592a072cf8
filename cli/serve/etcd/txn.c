#include "cli/serve/etcd/txn.h"

#include "cli/ui/command.h"

#include <stdlib.h>

struct operation {
    Etcd__Operation wire;
    union {
        Etcd__Range range;
        Etcd__Put put;
        Etcd__Delete remove;
    };
};

struct txn {
    Etcd__Txn wire;
    const char *prefix;
    struct words keys;
    Etcd__Compare compares[TXN_OPERATIONS_MAX], *compare_list[TXN_OPERATIONS_MAX];
    struct operation operations[2][TXN_OPERATIONS_MAX];
    Etcd__Operation *operation_lists[2][TXN_OPERATIONS_MAX];
};

struct txn *txn_new(const char *prefix)
{
    struct txn *txn = command_allocate(1, sizeof *txn);
    etcd__txn__init(&txn->wire);
    txn->wire.compare = txn->compare_list;
    txn->wire.success = txn->operation_lists[ON_SUCCESS];
    txn->wire.failure = txn->operation_lists[ON_FAILURE];
    txn->prefix = prefix;
    return txn;
}

void txn_free(struct txn *txn)
{
    for (size_t i = 0; i < txn->keys.count; i++)
        free(txn->keys.items[i]);
    free(txn->keys.items);
    free(txn);
}

const ProtobufCMessage *txn_message(const struct txn *txn)
{
    return &txn->wire.base;
}

char *key_range_end(const char *prefix)
{
    char *end = command_format("%s", prefix);
    end[strlen(end) - 1]++;
    return end;
}

static ProtobufCBinaryData keep(struct txn *txn, char *key)
{
    words_add(&txn->keys, key);
    return bytes_of_text(key);
}

static ProtobufCBinaryData whole_key(struct txn *txn, const char *key)
{
    return keep(txn, command_format("%s%s", txn->prefix, key));
}

static Etcd__Compare *add_compare(struct txn *txn, const char *key)
{
    Etcd__Compare *compare = &txn->compares[txn->wire.n_compare];
    txn->compare_list[txn->wire.n_compare++] = compare;
    etcd__compare__init(compare);
    compare->key = whole_key(txn, key);
    return compare;
}

void txn_guard(struct txn *txn, const struct store_guard *guard)
{
    Etcd__Compare *compare = add_compare(txn, guard->key);
    compare->target = ETCD__COMPARE__TARGET__MOD;
    compare->with_case = ETCD__COMPARE__WITH_MOD_REVISION;
    compare->mod_revision = guard->revision + guard->is_prefix;
    if (guard->is_prefix) {
        compare->result = ETCD__COMPARE__RESULT__LESS;
        compare->range_end = keep(txn, key_range_end((const char *)compare->key.data));
    }
}

void txn_guard_value(struct txn *txn, const char *key, ProtobufCBinaryData value)
{
    Etcd__Compare *compare = add_compare(txn, key);
    compare->target = ETCD__COMPARE__TARGET__VALUE;
    compare->with_case = ETCD__COMPARE__WITH_VALUE;
    compare->value = value;
}

static struct operation *add_operation(struct txn *txn, enum txn_branch branch,
                                       Etcd__Operation__KindCase kind)
{
    size_t *count = branch == ON_SUCCESS ? &txn->wire.n_success : &txn->wire.n_failure;
    struct operation *operation = &txn->operations[branch][*count];
    txn->operation_lists[branch][(*count)++] = &operation->wire;
    etcd__operation__init(&operation->wire);
    operation->wire.kind_case = kind;
    return operation;
}

void txn_write(struct txn *txn, const struct store_write *write, uint64_t lease)
{
    struct operation *operation = add_operation(
        txn, ON_SUCCESS, write->record ? ETCD__OPERATION__KIND_PUT : ETCD__OPERATION__KIND_REMOVE);
    if (write->record) {
        etcd__put__init(operation->wire.put = &operation->put);
        operation->put.key = whole_key(txn, write->key);
        operation->put.value = *write->record;
        operation->put.lease = lease;
    } else {
        etcd__delete__init(operation->wire.remove = &operation->remove);
        operation->remove.key = whole_key(txn, write->key);
    }
}

void txn_read(struct txn *txn, enum txn_branch branch, const char *key)
{
    struct operation *operation = add_operation(txn, branch, ETCD__OPERATION__KIND_RANGE);
    etcd__range__init(operation->wire.range = &operation->range);
    operation->range.key = whole_key(txn, key);
}

const Etcd__KeyValue *txn_found(const Etcd__TxnReply *reply, size_t index)
{
    const Etcd__RangeReply *range = index < reply->n_replies ? reply->replies[index]->range : NULL;
    return range && range->n_kvs ? range->kvs[0] : NULL;
}
