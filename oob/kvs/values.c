#include "oob/kvs/state.h"

#include <stdlib.h>
#include <string.h>

enum { OWN_BYTES_MAX = 16 * 1024 * 1024 };

struct value {
    Wire__Value wire; /* owns its data */
    struct value *same_hash;
    bool gathered; /* by a fence, so that other ranks have a copy */
    bool outdated; /* says its owner */
    struct list dirty;
    struct list fenced; /* in `unsent` or `sent` */
    struct change change;
    char name[];
};

static struct value *find(const struct oob *oob, rh_peer owner, const char *name)
{
    struct value *value = map_get(&oob->kvs->values.by_name, map_name_key(name, (uint64_t)owner));
    while (value && strcmp(value->name, name) != 0)
        value = value->same_hash;
    return value;
}

const Wire__Value *values_find(const struct oob *oob, rh_peer owner, const char *name)
{
    const struct value *value = find(oob, owner, name);
    return value && !value->wire.withdrawn && !value->outdated ? &value->wire : NULL;
}

void values_invalidate_older(struct oob *oob, rh_peer owner, const char *name, uint64_t version)
{
    struct value *value = owner == oob->rank ? NULL : find(oob, owner, name);
    if (value && value->wire.version < version)
        value->outdated = true;
}

static struct value *add(struct oob *oob, uint32_t owner, const char *name)
{
    struct map_key key = map_name_key(name, owner);
    struct value *same_hash = map_get(&oob->kvs->values.by_name, key);
    struct value *value = map_put_new(&oob->kvs->values.by_name, key, sizeof *value + strlen(name) + 1);
    if (!value)
        return NULL;
    memcpy(value->name, name, strlen(name) + 1);
    wire__value__init(&value->wire);
    value->wire.owner = owner;
    value->wire.name = value->name;
    list_init(&value->dirty);
    list_init(&value->fenced);
    list_init(&value->change.node);
    value->change.value = &value->wire;
    value->same_hash = same_hash;
    return value;
}

/* Keeps the later of this and what it has. NULL if memory ran out, and then nothing has changed. */
static struct value *put(struct oob *oob, const Wire__Value *wire)
{
    struct value *value = find(oob, wire->owner, wire->name);
    if (value && value->wire.version >= wire->version)
        return value;
    uint8_t *data = malloc(wire->data.len + 1);
    if (data && !value)
        value = add(oob, wire->owner, wire->name);
    if (!data || !value) {
        free(data);
        return NULL;
    }
    if (wire->data.len)
        memcpy(data, wire->data.data, wire->data.len);
    free(value->wire.data.data);
    value->wire.data = (ProtobufCBinaryData){wire->data.len, data};
    value->wire.version = wire->version;
    value->wire.withdrawn = wire->withdrawn;
    value->outdated = false;
    return value;
}

static size_t cost_of(const Wire__Value *value)
{
    return value ? sizeof(struct value) + strlen(value->name) + value->data.len : 0;
}

static void value_free(struct oob *oob, struct value *value)
{
    struct map *map = &oob->kvs->values.by_name;
    struct map_key key = map_name_key(value->name, (uint64_t)value->wire.owner);
    struct value *before = map_get(map, key);
    if (before == value) {
        map_remove(map, key);
        if (value->same_hash)
            map_put(map, key, value->same_hash); /* into the room just made */
    } else {
        while (before->same_hash != value)
            before = before->same_hash;
        before->same_hash = value->same_hash;
    }
    if (value->wire.owner == oob->rank)
        oob->kvs->values.own_bytes -= cost_of(&value->wire);
    list_remove(&value->dirty);
    free(value->wire.data.data);
    free(value);
}

/* A note of a withdrawal stays while other ranks, or a server, may have a copy. */
static void free_if_spent(struct oob *oob, struct value *value)
{
    bool for_ranks = value->gathered && (!list_empty(&value->dirty) || !list_empty(&value->fenced));
    if (value->wire.withdrawn && !for_ranks && list_empty(&value->change.node))
        value_free(oob, value);
}

static bool is_name(const char *name)
{
    return *name && strlen(name) <= OOB_VALUE_NAME_MAX;
}

/* Checks a change that takes the place of `old`, which may be NULL, and numbers it. */
static rh_status admit(struct oob *oob, Wire__Value *wire, const struct value *old, rh_error *why)
{
    struct values *values = &oob->kvs->values;
    if (!is_name(wire->name))
        return error_set(why, RH_INVALID, "a value's name has from 1 to %d bytes", OOB_VALUE_NAME_MAX);
    if (wire->data.len > OOB_VALUE_MAX)
        return error_set(why, RH_LIMIT, "cannot publish \"%s\": it has %zu bytes, and a value may have %d",
                         wire->name, wire->data.len, OOB_VALUE_MAX);
    if (values->own_bytes - cost_of(old ? &old->wire : NULL) + cost_of(wire) > OWN_BYTES_MAX)
        return error_set(why, RH_LIMIT, "cannot %s \"%s\": a process's values may take %d MiB in all",
                         wire->withdrawn ? "withdraw" : "publish", wire->name, OWN_BYTES_MAX >> 20);
    wire->owner = oob->rank;
    wire->version = ++values->last_version;
    return RH_OK;
}

/* NULL if memory ran out. */
static struct value *put_own(struct oob *oob, const Wire__Value *wire)
{
    struct values *values = &oob->kvs->values;
    const struct value *old = find(oob, oob->rank, wire->name);
    size_t old_cost = cost_of(old ? &old->wire : NULL);
    struct value *value = put(oob, wire);
    if (!value)
        return NULL;
    values->own_bytes += cost_of(wire) - old_cost;
    list_append_once(&values->dirty, &value->dirty);
    watchers_notify(oob, value->name, false);
    lookup_cache_drop(oob, oob->rank, value->name);
    lookup_cache_drop(oob, RH_ANY_PEER, value->name);
    return value;
}

static rh_status change_own(struct oob *oob, Wire__Value *wire, rh_error *why)
{
    rh_status status = admit(oob, wire, find(oob, oob->rank, wire->name), why);
    if (status != RH_OK)
        return status;
    struct value *value = put_own(oob, wire);
    if (!value)
        return error_no_memory(why);
    change_make(oob, &value->change);
    free_if_spent(oob, value);
    return RH_OK;
}

rh_status oob_publish(struct oob *oob, const char *name, const void *value, size_t length, rh_error *why)
{
    Wire__Value wire = WIRE__VALUE__INIT;
    wire.name = (char *)name;
    wire.data = (ProtobufCBinaryData){length, (uint8_t *)value};
    return change_own(oob, &wire, why);
}

rh_status oob_withdraw(struct oob *oob, const char *name, rh_error *why)
{
    bool may_be_kept = server_keeps_values(oob) && is_name(name); /* from an earlier process */
    if (!values_find(oob, oob->rank, name) && !may_be_kept && !changes_may_win(oob, name))
        return error_set(why, RH_NOT_FOUND, "cannot withdraw \"%.255s\": it is not published", name);
    Wire__Value wire = WIRE__VALUE__INIT;
    wire.name = (char *)name;
    wire.withdrawn = true;
    return change_own(oob, &wire, why);
}

rh_status values_propose(struct oob *oob, Wire__Value *wire, rh_error *why)
{
    rh_status status = admit(oob, wire, NULL, why);
    if (status == RH_OK)
        oob->kvs->values.own_bytes += cost_of(wire);
    return status;
}

/* The server is not told of it again, since another process may have won the name meanwhile. */
void values_conclude(struct oob *oob, const Wire__Value *wire, bool succeeded)
{
    oob->kvs->values.own_bytes -= cost_of(wire);
    const struct value *later = find(oob, oob->rank, wire->name);
    if (!succeeded || (later && later->wire.version > wire->version))
        return;
    struct value *value = put_own(oob, wire);
    if (!value) {
        oob_out_of_memory(oob);
        return;
    }
    list_remove(&value->change.node);
    value->change.may_be_at_server = true;
    free_if_spent(oob, value);
}

struct change *values_change(const struct oob *oob, const char *name)
{
    struct value *value = find(oob, oob->rank, name);
    return value ? &value->change : NULL;
}

void values_retire_change(struct oob *oob, struct change *change)
{
    free_if_spent(oob, CONTAINER_OF(change, struct value, change));
}

static void mark_unsent(struct oob *oob, struct value *value)
{
    value->gathered = true;
    list_remove(&value->fenced);
    list_append(&oob->kvs->values.unsent, &value->fenced);
}

void values_offer_own(struct oob *oob)
{
    for (struct value *value; (value = list_pop(&oob->kvs->values.dirty, struct value, dirty));)
        mark_unsent(oob, value);
}

void values_store(struct oob *oob, Wire__Value *const *values, size_t count, bool pass_on)
{
    for (size_t i = 0; i < count; i++) {
        if (values[i]->owner >= oob->size || values[i]->owner == oob->rank)
            continue;
        struct value *value = put(oob, values[i]);
        if (!value)
            oob_out_of_memory(oob);
        else if (pass_on || value->wire.withdrawn)
            mark_unsent(oob, value);
    }
}

Wire__Value **values_take_unsent(struct oob *oob, size_t *count)
{
    struct values *values = &oob->kvs->values;
    Wire__Value **taken = oob_allocate(oob, (list_length(&values->unsent) + 1) * sizeof(Wire__Value *));
    *count = 0;
    if (!taken)
        return NULL;
    list_for_each (value, &values->unsent, struct value, fenced)
        taken[(*count)++] = &value->wire;
    list_splice_after(&values->sent, &values->unsent);
    return taken;
}

void values_unsend(struct oob *oob)
{
    list_splice_after(&oob->kvs->values.unsent, &oob->kvs->values.sent);
}

/* The notes of withdrawal that it carried have done their work. */
void values_end_fence(struct oob *oob)
{
    lookup_cache_drop_owners(oob, 0, (rh_peer)oob->size - 1);
    values_unsend(oob);
    for (struct value *value; (value = list_pop(&oob->kvs->values.unsent, struct value, fenced));)
        free_if_spent(oob, value);
}

void kvs_init(struct oob *oob)
{
    struct kvs *kvs = oob->kvs;
    list_init(&kvs->values.dirty);
    list_init(&kvs->values.unsent);
    list_init(&kvs->values.sent);
    list_init(&kvs->server_lookups.all);
    list_init(&kvs->lookup_cache.unanswered);
    list_init(&kvs->lookup_cache.answered);
    list_init(&kvs->changes.current);
    list_init(&kvs->changes.waiters);
    list_init(&kvs->changes.conditions);
    list_init(&kvs->following.all);
    directory_init(&kvs->directory);
}

void values_free(struct oob *oob)
{
    size_t position = 0;
    for (struct value *chain; (chain = map_next(&oob->kvs->values.by_name, &position));) {
        while (chain) {
            struct value *value = chain;
            chain = value->same_hash;
            free(value->wire.data.data);
            free(value);
        }
    }
    map_free(&oob->kvs->values.by_name);
    lookups_free(oob, &oob->kvs->server_lookups);
    map_free(&oob->kvs->values.lookups);
    map_free(&oob->kvs->values.watchers);
}
