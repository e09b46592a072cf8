/* This reports etcd's records to the server: all of them at one revision, and then every later change. */
#include "cli/serve/etcd/state.h"

#include "base/error.h"
#include "cli/ui/command.h"

#include <stdlib.h>

#define PAGE_TIME (30 * SECOND)

enum { PAGE_KEYS = 4096 };

/* False after ending the connection. */
static bool report(struct etcd_store *self, const Etcd__KeyValue *pair, bool is_removal)
{
    size_t skipped = MIN(strlen(self->prefix), pair->key.len);
    char *key =
        command_format("%.*s", (int)(pair->key.len - skipped), (const char *)pair->key.data + skipped);
    bool is_head = !strcmp(key, HEAD_KEY);
    self->has_reported = true;
    bool is_sound =
        is_head || store_report(&self->store, &(struct store_write){key, is_removal ? NULL : &pair->value},
                                pair->mod_revision);
    if (!is_sound) {
        rh_error why;
        error_set(&why, RH_INVALID, "etcd has a record that makes no sense, under the key %s%s", self->prefix,
                  key);
        text_sanitize(why.message);
        self->tell(&why);
    }
    free(key);
    if (is_sound && !(is_head && is_removal))
        return true;
    etcd_forget_records(self);
    grpc_fail(self->channel, GRPC_UNAVAILABLE, "the directory has been removed or damaged");
    return false;
}

/* ---- Watching ---- */

/* etcd never splits a revision between two replies. */
static void on_events(void *owner, const void *message)
{
    struct etcd_store *self = owner;
    const Etcd__WatchReply *reply = message;
    if (reply->compact_revision)
        etcd_forget_records(self);
    if (reply->canceled || reply->compact_revision) {
        grpc_fail(self->channel, GRPC_UNAVAILABLE,
                  reply->compact_revision ? "it has compacted what this server missed"
                                          : reply->cancel_reason);
        return;
    }
    for (size_t i = 0; i < reply->n_events; i++) {
        const Etcd__KeyValue *pair = reply->events[i]->kv;
        const Etcd__KeyValue *next = i + 1 < reply->n_events ? reply->events[i + 1]->kv : NULL;
        if (pair && pair->mod_revision <= self->revision)
            continue;
        if (!pair || !report(self, pair, reply->events[i]->is_removal))
            return;
        if (next && next->mod_revision == pair->mod_revision)
            continue;
        self->revision = pair->mod_revision;
        store_settle(&self->store, self->revision);
        etcd_advance(self);
    }
}

/* Some releases of etcd drop the removals of a compacted revision at which a watch starts, and say nothing.
 * So it starts at one that is known already. */
static void watch(struct etcd_store *self)
{
    static const struct grpc_method method = {"/etcdserverpb.Watch/Watch", &etcd__watch_reply__descriptor,
                                              true, on_events, NULL};
    char *end = key_range_end(self->prefix);
    Etcd__WatchCreate create = ETCD__WATCH_CREATE__INIT;
    create.key = bytes_of_text(self->prefix);
    create.range_end = bytes_of_text(end);
    create.start_revision = self->revision;
    Etcd__Watch request = ETCD__WATCH__INIT;
    request.create = &create;
    grpc_call(self->channel, &method, &request.base, 0);
    free(end);
    self->is_watching = true;
    etcd_advance(self);
}

/* ---- Reading all ---- */

static void read_page(struct etcd_store *self, ProtobufCBinaryData first);

static void on_page(void *owner, const void *message)
{
    struct etcd_store *self = owner;
    const Etcd__RangeReply *page = message;
    for (size_t i = 0; i < page->n_kvs; i++)
        if (!report(self, page->kvs[i], false))
            return;
    if (page->more && page->n_kvs) {
        ProtobufCBinaryData last = page->kvs[page->n_kvs - 1]->key;
        uint8_t *successor = memcpy(command_allocate(1, last.len + 1), last.data, last.len);
        read_page(self, (ProtobufCBinaryData){last.len + 1, successor});
        free(successor);
        return;
    }
    self->revision = self->presence_revision;
    store_loaded(&self->store, strtoull(strchr(self->head, ' '), NULL, 16), self->revision);
    watch(self);
}

static void read_page(struct etcd_store *self, ProtobufCBinaryData first)
{
    static const struct grpc_method method = {"/etcdserverpb.KV/Range", &etcd__range_reply__descriptor, false,
                                              on_page, NULL};
    char *end = key_range_end(self->prefix);
    Etcd__Range request = ETCD__RANGE__INIT;
    request.key = first;
    request.range_end = bytes_of_text(end);
    request.limit = PAGE_KEYS;
    request.revision = self->presence_revision;
    grpc_call(self->channel, &method, &request.base, PAGE_TIME);
    free(end);
}

void etcd_mirror(struct etcd_store *self)
{
    if (self->revision) {
        watch(self);
        return;
    }
    etcd_forget_records(self);
    read_page(self, bytes_of_text(self->prefix));
}

/* The server's transaction relied on them. */
void etcd_forget_records(struct etcd_store *self)
{
    if (self->has_reported)
        store_reset(&self->store);
    self->has_reported = false;
    self->revision = 0;
    self->is_watching = false;
    self->state = TXN_ANSWERED;
    self->outcome = STORE_OUTDATED;
    self->outcome_revision = 0;
}
