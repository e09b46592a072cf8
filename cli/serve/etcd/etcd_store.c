/* This commits the server's transactions. */
#include "cli/serve/etcd/state.h"

#include "cli/ui/command.h"

#include <event2/event.h>
#include <stdlib.h>

#define COMMIT_TIME (2 * SECOND)

enum { TICK_MICROSECONDS = 100000, COMMIT_TIME_DOUBLINGS_MAX = 3 };

static struct etcd_store *inside(struct store *store)
{
    return CONTAINER_OF(store, struct etcd_store, store);
}

void etcd_send(struct etcd_store *self, const struct grpc_method *method, struct txn *txn, nanos timeout)
{
    grpc_call(self->channel, method, txn_message(txn), timeout);
    txn_free(txn);
}

static void on_committed(void *owner, const void *message)
{
    struct etcd_store *self = owner;
    const Etcd__TxnReply *reply = message;
    const Etcd__KeyValue *head = txn_found(reply, 0);
    const Etcd__KeyValue *presence = txn_found(reply, 1);
    if (!reply->header ||
        (!reply->succeeded && (!presence || presence->mod_revision != self->presence_revision))) {
        grpc_fail(self->channel, GRPC_UNAVAILABLE, "this server's lease had ended");
        return;
    }
    self->state = TXN_ANSWERED;
    self->timeouts = 0;
    self->outcome = reply->succeeded ? STORE_COMMITTED : STORE_OUTDATED;
    self->outcome_revision = head ? head->mod_revision : reply->header->revision;
    etcd_advance(self);
}

/* etcd may apply the very transaction that it says it has no space for. The guards of the next find that
 * out. */
static bool on_commit_failed(void *owner, int status, const char *message)
{
    struct etcd_store *self = owner;
    self->timeouts += status == GRPC_DEADLINE_EXCEEDED;
    bool is_final = status == GRPC_INVALID_ARGUMENT
                        ? !strstr(message, "auth")
                        : status == GRPC_RESOURCE_EXHAUSTED && !strstr(message, "requests");
    if (!is_final || !self->transaction->write_count)
        return false;
    self->transaction = NULL;
    store_finish(&self->store, STORE_FAILED, 0, message);
    return true;
}

static void send_transaction(struct etcd_store *self)
{
    static const struct grpc_method method = {TXN_PATH, &etcd__txn_reply__descriptor, false, on_committed,
                                              on_commit_failed};
    const struct store_transaction *transaction = self->transaction;
    ProtobufCBinaryData head = bytes_of_text(self->head);
    struct txn *txn = txn_new(self->prefix);
    txn_guard(txn, &(struct store_guard){self->presence_key, self->presence_revision, false});
    for (size_t i = 0; i < transaction->guard_count; i++)
        txn_guard(txn, &transaction->guards[i]);
    for (size_t i = 0; i < transaction->write_count; i++)
        txn_write(txn, &transaction->writes[i], 0);
    if (transaction->write_count)
        txn_write(txn, &(struct store_write){HEAD_KEY, &head}, 0);
    else
        txn_read(txn, ON_SUCCESS, HEAD_KEY);
    txn_read(txn, ON_FAILURE, HEAD_KEY);
    txn_read(txn, ON_FAILURE, self->presence_key);
    self->state = TXN_SENT;
    etcd_send(self, &method, txn, COMMIT_TIME << MIN(self->timeouts, COMMIT_TIME_DOUBLINGS_MAX));
}

void etcd_advance(struct etcd_store *self)
{
    if (!self->transaction || !self->is_watching)
        return;
    if (self->state == TXN_UNSENT) {
        send_transaction(self);
    } else if (self->state == TXN_ANSWERED && self->revision >= self->outcome_revision) {
        self->transaction = NULL;
        store_finish(&self->store, self->outcome, self->outcome_revision, NULL);
    }
}

static void commit(struct store *store, const struct store_transaction *transaction)
{
    struct etcd_store *self = inside(store);
    self->transaction = transaction;
    self->state = TXN_UNSENT;
    etcd_advance(self);
}

static rh_status start(struct store *store, const struct store_write *presence, rh_error *why)
{
    (void)why;
    struct etcd_store *self = inside(store);
    self->presence_key = command_format("%s", presence->key);
    self->presence = command_require_memory(blob_copy(presence->record->data, presence->record->len));
    self->tick = command_require_memory(event_new(self->loop, -1, EV_PERSIST, etcd_tick, self));
    event_add(self->tick, &(struct timeval){0, TICK_MICROSECONDS});
    self->began = clock_now();
    etcd_connect(self);
    return RH_OK;
}

static void destroy(struct store *store)
{
    struct etcd_store *self = inside(store);
    if (self->channel)
        grpc_close(self->channel);
    if (self->tick)
        event_free(self->tick);
    for (size_t i = 0; i < self->cluster.count; i++)
        free(self->causes[i]);
    free(self->causes);
    etcd_cluster_free(&self->cluster);
    blob_release(self->presence);
    free(self->presence_key);
    free(self->prefix);
    free(self);
}

struct store *etcd_store_new(const struct etcd_cluster *cluster, const char *prefix, struct event_base *loop,
                             etcd_outcome_fn *tell)
{
    static const struct store_calls calls = {start, commit, destroy};
    struct etcd_store *self = command_allocate(1, sizeof *self);
    self->store = (struct store){.calls = &calls,
                                 .shared = true,
                                 .operations_max = TXN_OPERATIONS_MAX - 1,
                                 .clock_offset = clock_epoch_offset()};
    self->cluster = *cluster;
    self->loop = loop;
    self->tell = tell;
    self->prefix = command_format("%s%sdirectory/", prefix, prefix[strlen(prefix) - 1] == '/' ? "" : "/");
    self->causes = command_allocate(cluster->count, sizeof *self->causes);
    return &self->store;
}
