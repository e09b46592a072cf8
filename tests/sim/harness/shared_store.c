#include "shared_store.h"

#include "oob/server/state.h"
#include "world.h"

#include <stdlib.h>
#include <string.h>

#define LEASE (4 * SECOND)
#define STALE_AFTER (1500 * MILLISECOND)

enum { DIRECTORY_ID = 77, OPERATIONS_MAX = 16 };

struct logged {
    char *key;
    struct blob *record;
    uint64_t revision;
};

struct shared_log {
    struct sim *sim;
    struct logged *items;
    size_t count;
    uint64_t revision;
    struct list stores;
};

struct shared_store {
    struct store store;
    struct list node;
    struct shared_log *log;
    struct member *member; /* NULL once it has ended */
    struct sim_event step;
    char *presence_key;
    struct blob *presence;
    bool is_present;
    bool is_cut_off;
    bool is_loaded;
    nanos renewed_at;
    size_t reported;

    const struct store_transaction *transaction;
    bool is_decided;
    enum store_outcome outcome;
    uint64_t outcome_revision;
};

static void append(struct shared_log *log, const char *key, const ProtobufCBinaryData *record)
{
    if ((log->count & (log->count - 1)) == 0) {
        struct logged *items = sim_allocate((2 * log->count + 1) * sizeof *items);
        if (log->count)
            memcpy(items, log->items, log->count * sizeof *items);
        free(log->items);
        log->items = items;
    }
    log->items[log->count++] =
        (struct logged){strdup(key), record ? blob_copy(record->data, record->len) : NULL, log->revision};
}

static const struct logged *latest(const struct shared_log *log, const char *key)
{
    for (size_t i = log->count; i-- > 0;)
        if (!strcmp(log->items[i].key, key))
            return &log->items[i];
    return NULL;
}

static bool holds(const struct shared_log *log, const struct store_guard *guard)
{
    const struct logged *item = latest(log, guard->key);
    if (!guard->is_prefix)
        return guard->revision == (item && item->record ? item->revision : 0);
    for (size_t i = log->count; i-- > 0 && log->items[i].revision > guard->revision;)
        if (!strncmp(log->items[i].key, guard->key, strlen(guard->key)) &&
            latest(log, log->items[i].key)->record)
            return false;
    return true;
}

static void decide(struct shared_store *self)
{
    struct shared_log *log = self->log;
    const struct store_transaction *transaction = self->transaction;
    SIM_CHECK(log->sim, MAX(transaction->write_count, transaction->guard_count) <= OPERATIONS_MAX);
    bool commits = sim_random(log->sim, 20);
    for (size_t i = 0; i < transaction->guard_count; i++)
        commits = commits && holds(log, &transaction->guards[i]);
    log->revision += commits && transaction->write_count;
    for (size_t i = 0; commits && i < transaction->write_count; i++)
        append(log, transaction->writes[i].key, transaction->writes[i].record);
    self->is_decided = true;
    self->outcome = commits && sim_random(log->sim, 20) ? STORE_COMMITTED : STORE_OUTDATED;
    self->outcome_revision = log->revision;
}

static void report_revision(struct shared_store *self)
{
    const struct shared_log *log = self->log;
    uint64_t revision = log->items[self->reported].revision;
    for (; self->reported < log->count && log->items[self->reported].revision == revision; self->reported++) {
        const struct logged *item = &log->items[self->reported];
        ProtobufCBinaryData bytes = {0};
        if (item->record)
            bytes = (ProtobufCBinaryData){item->record->length, item->record->bytes};
        SIM_CHECK(log->sim,
                  store_report(&self->store, &(struct store_write){item->key, item->record ? &bytes : NULL},
                               revision));
    }
    if (self->is_loaded)
        store_settle(&self->store, revision);
}

static void set_present(struct shared_store *self, bool is_present)
{
    if (self->is_present == is_present)
        return;
    self->is_present = is_present;
    self->log->revision++;
    append(self->log, self->presence_key,
           is_present ? &(ProtobufCBinaryData){self->presence->length, self->presence->bytes} : NULL);
}

static void talk(struct shared_store *self)
{
    struct shared_log *log = self->log;
    self->renewed_at = sim_now(log->sim);
    set_present(self, true);
    if (self->transaction && !self->is_decided) {
        decide(self);
        return;
    }
    while (self->reported < log->count && (!self->is_loaded || sim_random(log->sim, 8)))
        report_revision(self);
    if (!self->is_loaded)
        store_loaded(&self->store, DIRECTORY_ID, log->revision);
    self->is_loaded = true;
    store_set_trouble(&self->store, NULL);
    if (self->transaction && self->member->oob->kvs->directory.revision >= self->outcome_revision) {
        self->transaction = NULL;
        store_finish(&self->store, self->outcome, self->outcome_revision, NULL);
    }
}

static void step(void *owner)
{
    struct shared_store *self = owner;
    struct sim *sim = self->log->sim;
    bool runs = self->member && !sim_is_stopped(self->member->process);
    if (runs && !self->is_cut_off)
        talk(self);
    else if (runs && sim_now(sim) > self->renewed_at + STALE_AFTER)
        store_set_trouble(&self->store, "the store is out of reach");
    if (sim_now(sim) > self->renewed_at + LEASE)
        set_present(self, false);
    if (self->member || self->is_present)
        sim_schedule(sim, &self->step, (nanos)sim_random(sim, (self->transaction ? 4 : 20) * MILLISECOND));
}

static rh_status start(struct store *store, const struct store_write *presence, rh_error *why)
{
    (void)why;
    struct shared_store *self = CONTAINER_OF(store, struct shared_store, store);
    self->presence_key = strdup(presence->key);
    self->presence = blob_copy(presence->record->data, presence->record->len);
    sim_schedule(self->log->sim, &self->step, 0);
    return RH_OK;
}

static void commit(struct store *store, const struct store_transaction *transaction)
{
    struct shared_store *self = CONTAINER_OF(store, struct shared_store, store);
    self->transaction = transaction;
    self->is_decided = false;
}

static void destroy(struct store *store)
{
    CONTAINER_OF(store, struct shared_store, store)->member = NULL;
}

/* The servers' clocks disagree by up to a minute. */
void shared_log_serve(struct shared_log *log, struct member *server)
{
    static const struct store_calls calls = {start, commit, destroy};
    struct shared_store *self = sim_allocate(sizeof *self);
    *self = (struct shared_store){.log = log, .member = server, .step = {.fire = step, .owner = self}};
    self->store = (struct store){.calls = &calls,
                                 .shared = true,
                                 .operations_max = OPERATIONS_MAX,
                                 .clock_offset = (nanos)sim_random(log->sim, 60 * SECOND)};
    list_append(&log->stores, &self->node);
    SIM_CHECK(log->sim, oob_serve(server->oob, &self->store, NULL) == RH_OK);
}

void shared_log_cut_off(struct member *server, bool is_cut_off)
{
    CONTAINER_OF(server->oob->server->store, struct shared_store, store)->is_cut_off = is_cut_off;
}

struct shared_log *shared_log_new(struct sim *sim)
{
    struct shared_log *log = sim_allocate(sizeof *log);
    *log = (struct shared_log){.sim = sim};
    list_init(&log->stores);
    return log;
}

void shared_log_free(struct shared_log *log)
{
    list_for_each (store, &log->stores, struct shared_store, node) {
        sim_cancel(log->sim, &store->step);
        free(store->presence_key);
        blob_release(store->presence);
        free(store);
    }
    for (size_t i = 0; i < log->count; i++) {
        free(log->items[i].key);
        blob_release(log->items[i].record);
    }
    free(log->items);
    free(log);
}
