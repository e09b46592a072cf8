/* This builds etcd transactions whose keys all lie under one prefix. */
#pragma once

#include "cli/serve/etcd/etcd.pb-c.h"
#include "oob/server/store.h"

#include <string.h>

/* etcd's default for --max-txn-ops. */
enum { TXN_OPERATIONS_MAX = 128 };

enum txn_branch { ON_SUCCESS, ON_FAILURE };

struct txn;

/* Values are not copied. */
struct txn *txn_new(const char *prefix);
void txn_free(struct txn *txn);

const ProtobufCMessage *txn_message(const struct txn *txn);

void txn_guard(struct txn *txn, const struct store_guard *guard);
void txn_guard_value(struct txn *txn, const char *key, ProtobufCBinaryData value);

/* Writes happen on success. `lease` may be 0. */
void txn_write(struct txn *txn, const struct store_write *write, uint64_t lease);
void txn_read(struct txn *txn, enum txn_branch branch, const char *key);

/* What the read at this place in its branch has found, or NULL. */
const Etcd__KeyValue *txn_found(const Etcd__TxnReply *reply, size_t index);

/* The first key after all that begin with `prefix`, whose last byte is ASCII. The caller frees it. */
char *key_range_end(const char *prefix);

static inline ProtobufCBinaryData bytes_of_text(const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}
