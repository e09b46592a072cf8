/* This keeps the server in touch with some member of etcd. A new connection logs in, finds or makes the
 * directory, takes a lease, and writes the server's own record. After that it renews the lease, and keeps
 * asking for the head's revision, to know whether the directory is current. */
#include "cli/serve/etcd/state.h"

#include "base/error.h"
#include "base/random.h"
#include "cli/ui/command.h"
#include "oob/core/env.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define FORMAT_VERSION "1"

#define ANSWER_TIME SECOND /* after which a member counts as silent, while others have not failed too */
#define PROBE_EVERY (300 * MILLISECOND)
#define RENEW_EVERY SECOND
#define STALE_AFTER (1500 * MILLISECOND)
#define FIRST_WARNING (3 * SECOND)

enum { LEASE_SECONDS = 10, ANSWER_TIME_DOUBLINGS_MAX = 2 };

/* The whole cluster may be slow, or far away. */
static nanos answer_time(const struct etcd_store *self)
{
    return ANSWER_TIME << MIN(self->slow_answers / (2 * self->cluster.count + 2), ANSWER_TIME_DOUBLINGS_MAX);
}

/* ---- The steps of a new connection, from last to first ---- */

static void on_announced(void *owner, const void *message)
{
    struct etcd_store *self = owner;
    const Etcd__TxnReply *reply = message;
    if (!reply->succeeded || !reply->header) {
        grpc_fail(self->channel, GRPC_UNAVAILABLE, "the directory has just been replaced");
        return;
    }
    self->presence_revision = reply->header->revision;
    if (self->state == TXN_SENT) {
        self->state = TXN_ANSWERED;
        self->outcome = STORE_OUTDATED;
        self->outcome_revision = self->presence_revision;
    }
    etcd_mirror(self);
}

static void on_lease(void *owner, const void *message)
{
    static const struct grpc_method method = {TXN_PATH, &etcd__txn_reply__descriptor, false, on_announced,
                                              NULL};
    struct etcd_store *self = owner;
    self->lease = ((const Etcd__LeaseReply *)message)->id;
    self->renewed_at = clock_now();
    ProtobufCBinaryData head = bytes_of_text(self->head);
    ProtobufCBinaryData presence = {self->presence->length, self->presence->bytes};
    struct txn *txn = txn_new(self->prefix);
    txn_guard_value(txn, HEAD_KEY, head);
    txn_write(txn, &(struct store_write){HEAD_KEY, &head}, 0);
    txn_write(txn, &(struct store_write){self->presence_key, &presence}, self->lease);
    etcd_send(self, &method, txn, 2 * answer_time(self));
}

static bool has_known_format(struct etcd_store *self)
{
    char *end = self->head;
    if (!strncmp(self->head, FORMAT_VERSION " ", sizeof FORMAT_VERSION) &&
        strtoull(self->head + sizeof FORMAT_VERSION, &end, 16) && !*end)
        return true;
    rh_error why;
    error_set(&why, RH_INVALID,
              "the directory under %s in etcd has format version %.*s, and Railhead %s reads "
              "version " FORMAT_VERSION,
              self->prefix, (int)strcspn(self->head, " "), self->head, RH_VERSION);
    text_sanitize(why.message);
    self->tell(&why);
    grpc_fail(self->channel, GRPC_UNAVAILABLE, why.message);
    return false;
}

/* A cluster that was restored from a backup has gone back in time, or has another id. */
static void on_head(void *owner, const void *message)
{
    static const struct grpc_method method = {"/etcdserverpb.Lease/LeaseGrant",
                                              &etcd__lease_reply__descriptor, false, on_lease, NULL};
    struct etcd_store *self = owner;
    const Etcd__TxnReply *reply = message;
    const Etcd__KeyValue *head = txn_found(reply, reply->succeeded ? 1 : 0);
    if (!head || !reply->header) {
        grpc_fail(self->channel, GRPC_UNAVAILABLE, "its answer is not etcd's");
        return;
    }
    char found[sizeof self->head];
    snprintf(found, sizeof found, "%.*s", (int)head->value.len,
             head->value.len ? (char *)head->value.data : "");
    if (strcmp(found, self->head) != 0 || reply->header->cluster_id != self->cluster_id ||
        reply->header->revision < self->revision)
        etcd_forget_records(self);
    memcpy(self->head, found, sizeof found);
    self->cluster_id = reply->header->cluster_id;
    Etcd__LeaseGrant request = ETCD__LEASE_GRANT__INIT;
    request.seconds = LEASE_SECONDS;
    if (has_known_format(self))
        grpc_call(self->channel, &method, &request.base, 2 * answer_time(self));
}

static void find_head(struct etcd_store *self)
{
    static const struct grpc_method method = {TXN_PATH, &etcd__txn_reply__descriptor, false, on_head, NULL};
    uint64_t id = 0;
    char fresh[sizeof self->head];
    if (!random_fill(&id, sizeof id))
        grpc_fail(self->channel, GRPC_UNAVAILABLE, "cannot get random numbers");
    snprintf(fresh, sizeof fresh, FORMAT_VERSION " %" PRIx64, id | 1);
    ProtobufCBinaryData head = bytes_of_text(fresh);
    struct txn *txn = txn_new(self->prefix);
    txn_guard(txn, &(struct store_guard){HEAD_KEY, 0, false});
    txn_write(txn, &(struct store_write){HEAD_KEY, &head}, 0);
    txn_read(txn, ON_SUCCESS, HEAD_KEY);
    txn_read(txn, ON_FAILURE, HEAD_KEY);
    etcd_send(self, &method, txn, answer_time(self));
}

static void on_logged_in(void *owner, const void *reply)
{
    struct etcd_store *self = owner;
    grpc_set_token(self->channel, ((const Etcd__AuthenticateReply *)reply)->token);
    find_head(self);
}

/* That is how a cluster answers which asks for no password. */
static bool on_login_failed(void *owner, int status, const char *message)
{
    (void)message;
    if (status == GRPC_FAILED_PRECONDITION)
        find_head(owner);
    return status == GRPC_FAILED_PRECONDITION;
}

static void log_in(struct etcd_store *self)
{
    static const struct grpc_method method = {"/etcdserverpb.Auth/Authenticate",
                                              &etcd__authenticate_reply__descriptor, false, on_logged_in,
                                              on_login_failed};
    Etcd__Authenticate request = ETCD__AUTHENTICATE__INIT;
    request.name = (char *)self->cluster.user;
    request.password = self->cluster.password;
    grpc_call(self->channel, &method, &request.base, answer_time(self));
}

/* ---- Failures ---- */

static void describe_trouble(struct etcd_store *self, const char *summary)
{
    error_set(&self->trouble, RH_PEER_UNREACHABLE, "%s", summary);
    for (size_t i = 0; i < self->cluster.count; i++)
        if (self->causes[i])
            error_append(&self->trouble, "\n  %s  %s", self->cluster.members[i].endpoint, self->causes[i]);
    text_sanitize_lines(self->trouble.message);
}

static void on_ended(void *owner, int status, const char *message)
{
    struct etcd_store *self = owner;
    size_t index = self->attempts++ % self->cluster.count;
    log_info(self->store.oob->log, "etcd at %s: %s", self->cluster.members[index].endpoint, message);
    free(self->causes[index]);
    self->causes[index] = command_format("%s", message);
    bool is_refusal =
        status == GRPC_INVALID_ARGUMENT || status == GRPC_PERMISSION_DENIED || status == GRPC_UNAUTHENTICATED;
    self->refusals = is_refusal ? self->refusals + 1 : 0;
    self->slow_answers += status == GRPC_DEADLINE_EXCEEDED;
    grpc_close(self->channel);
    self->channel = NULL;
    self->presence_revision = 0;
    self->is_watching = false;
    self->probe = PROBE_NONE;
    if (!self->has_started && self->refusals == self->cluster.count) {
        describe_trouble(self, "etcd refuses this server");
        self->tell(&self->trouble);
    }
}

void etcd_connect(struct etcd_store *self)
{
    struct grpc_params params = {self->loop,
                                 self->store.oob->platform,
                                 &self->cluster.members[self->attempts % self->cluster.count],
                                 self->attempts / self->cluster.count,
                                 on_ended,
                                 self};
    self->channel = grpc_open(&params);
    if (self->cluster.user)
        log_in(self);
    else
        find_head(self);
}

/* ---- Staying in touch ---- */

static void on_renewed(void *owner, const void *reply)
{
    struct etcd_store *self = owner;
    if (((const Etcd__LeaseReply *)reply)->seconds <= 0)
        grpc_fail(self->channel, GRPC_UNAVAILABLE, "this server's lease had ended");
}

static void renew(struct etcd_store *self, nanos now)
{
    static const struct grpc_method method = {"/etcdserverpb.Lease/LeaseKeepAlive",
                                              &etcd__lease_reply__descriptor, false, on_renewed, NULL};
    Etcd__LeaseKeepAlive request = ETCD__LEASE_KEEP_ALIVE__INIT;
    request.id = self->lease;
    self->renewed_at = now;
    grpc_call(self->channel, &method, &request.base, LEASE_SECONDS * SECOND / 2);
}

static void confirm(struct etcd_store *self)
{
    if (self->probe != PROBE_ANSWERED || self->revision < self->probed_revision)
        return;
    self->probe = PROBE_NONE;
    self->confirmed_at = clock_now();
    if (self->confirmed_at - self->probed_at < ANSWER_TIME / 2)
        self->slow_answers = 0;
    free(self->causes[self->attempts % self->cluster.count]);
    self->causes[self->attempts % self->cluster.count] = NULL;
    store_set_trouble(&self->store, NULL);
    if (!self->has_started)
        self->tell(&(rh_error){RH_OK, ""});
    self->has_started = true;
}

static void on_probed(void *owner, const void *reply)
{
    struct etcd_store *self = owner;
    const Etcd__KeyValue *head = txn_found(reply, 0);
    const Etcd__KeyValue *presence = txn_found(reply, 1);
    if (!presence || presence->mod_revision != self->presence_revision)
        grpc_fail(self->channel, GRPC_UNAVAILABLE, "this server's lease had ended");
    self->probe = PROBE_ANSWERED;
    self->probed_revision = head ? head->mod_revision : UINT64_MAX;
    confirm(self);
}

/* Only a member that is in touch with a majority can answer a read. */
static void probe(struct etcd_store *self, nanos now)
{
    static const struct grpc_method method = {TXN_PATH, &etcd__txn_reply__descriptor, false, on_probed, NULL};
    confirm(self);
    if (self->probe == PROBE_ANSWERED && now > self->probed_at + 3 * answer_time(self))
        grpc_fail(self->channel, GRPC_DEADLINE_EXCEEDED, "its watch has fallen behind");
    if (self->probe != PROBE_NONE || now < self->probed_at + PROBE_EVERY)
        return;
    struct txn *txn = txn_new(self->prefix);
    txn_read(txn, ON_SUCCESS, HEAD_KEY);
    txn_read(txn, ON_SUCCESS, self->presence_key);
    self->probe = PROBE_SENT;
    self->probed_at = now;
    etcd_send(self, &method, txn, answer_time(self));
}

static void watch_start(struct etcd_store *self, nanos now)
{
    const struct oob *oob = self->store.oob;
    if (now >= self->began + oob->settings->timeouts.start && !self->presence_revision) {
        describe_trouble(self, "cannot reach etcd within timeouts.start");
        self->tell(&self->trouble);
    } else if (now >= self->began + FIRST_WARNING && !self->presence_revision && !self->has_warned) {
        describe_trouble(self, "still trying to reach etcd");
        log_warn(oob->log, "%s", self->trouble.message);
        self->has_warned = true;
    }
}

void etcd_tick(evutil_socket_t fd, short events, void *owner)
{
    (void)fd;
    (void)events;
    struct etcd_store *self = owner;
    nanos now = clock_now();
    if (!self->channel)
        etcd_connect(self);
    if (self->presence_revision && now >= self->renewed_at + RENEW_EVERY)
        renew(self, now);
    if (self->is_watching)
        probe(self, now);
    if (!self->has_started) {
        watch_start(self, now);
    } else if (now > self->confirmed_at + STALE_AFTER) {
        describe_trouble(self, "this server is out of touch with etcd");
        store_set_trouble(&self->store, self->trouble.message);
    }
}
