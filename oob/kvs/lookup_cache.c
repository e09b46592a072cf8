#include "oob/kvs/state.h"

#include <stdlib.h>
#include <string.h>

/* For how long one keeps its place when all are taken. Without that, a program that goes round more names
 * than there are places would find none. */
#define UNANSWERED_TERM SECOND
#define ANSWERED_TERM (10 * SECOND)

/* One that nobody asks for stops following a value that keeps changing. */
#define ABANDONED_AFTER (600 * SECOND)

struct cached_lookup {
    struct list node;
    struct oob *oob;
    uint64_t request_id; /* of its lookup */
    rh_peer owner;
    nanos began;
    nanos asked_at;
    struct blob *answer; /* or NULL */
    uint64_t version;
    char name[];
};

static struct cached_lookup *find(const struct oob *oob, rh_peer owner, const char *name)
{
    struct cached_lookup *entry =
        map_get(&oob->kvs->lookup_cache.by_name, map_name_key(name, (uint64_t)owner));
    return entry && !strcmp(entry->name, name) ? entry : NULL;
}

static void report_due(const struct oob *oob)
{
    if (oob->callbacks.lookup_due)
        oob->callbacks.lookup_due(oob->callbacks.user);
}

static void entry_free(struct cached_lookup *entry)
{
    report_due(entry->oob);
    oob_lookup_cancel(entry->oob, entry->request_id);
    map_remove(&entry->oob->kvs->lookup_cache.by_name, map_name_key(entry->name, (uint64_t)entry->owner));
    list_remove(&entry->node);
    blob_release(entry->answer);
    free(entry);
}

static void set_answer(struct cached_lookup *entry, struct blob *answer, uint64_t version)
{
    struct lookup_cache *cache = &entry->oob->kvs->lookup_cache;
    if (!answer != !entry->answer) {
        report_due(entry->oob);
        list_remove(&entry->node);
        list_append(answer ? &cache->answered : &cache->unanswered, &entry->node);
    }
    blob_release(entry->answer);
    entry->answer = answer;
    entry->version = version;
}

static void take_answer(void *user, uint64_t request_id, struct oob_value value, const rh_error *why)
{
    struct cached_lookup *entry = user;
    struct blob *answer = why->status == RH_OK ? blob_copy(value.data, value.length) : NULL;
    bool abandoned = entry->answer && oob_now(entry->oob) >= entry->asked_at + ABANDONED_AFTER;
    set_answer(entry, answer, value.version);
    if (abandoned || (!answer && why->status != RH_NOT_FOUND))
        entry_free(entry);
    else
        lookup_start(entry->oob, (struct lookup_callback){take_answer, entry, true}, request_id, entry->owner,
                     entry->name, value.version);
}

static bool end_first_after(struct list *list, nanos term)
{
    struct cached_lookup *first = list_first(list, struct cached_lookup, node);
    if (!first || oob_now(first->oob) < first->began + term)
        return false;
    entry_free(first);
    return true;
}

static bool make_room(struct lookup_cache *cache)
{
    return cache->by_name.count < LOOKUP_CACHE_MAX || end_first_after(&cache->unanswered, UNANSWERED_TERM) ||
           end_first_after(&cache->answered, ANSWERED_TERM);
}

/* Takes over the open lookup, unless it gives false. */
static bool entry_add(struct oob *oob, uint64_t request_id, rh_peer owner, const char *name)
{
    struct lookup_cache *cache = &oob->kvs->lookup_cache;
    struct map_key key = map_name_key(name, (uint64_t)owner);
    if (map_get(&cache->by_name, key) || !make_room(cache))
        return false;
    struct cached_lookup *entry = map_put_new(&cache->by_name, key, sizeof *entry + strlen(name) + 1);
    if (!entry)
        return false;
    nanos now = oob_now(oob);
    *entry = (struct cached_lookup){
        .oob = oob, .request_id = request_id, .owner = owner, .began = now, .asked_at = now};
    memcpy(entry->name, name, strlen(name) + 1);
    list_append(&cache->unanswered, &entry->node);
    lookup_divert(oob, request_id, (struct lookup_callback){take_answer, entry, true});
    return true;
}

/* No notice of a change can come while the connection is down. */
static bool is_in_touch(const struct oob *oob, rh_peer owner)
{
    const struct peer *asked = owner == RH_ANY_PEER ? oob->kvs->server : peer_find(oob, owner);
    return asked && !asked->routing->stalled && (!asked->session || asked->connection);
}

bool oob_lookup_time_out(struct oob *oob, uint64_t request_id, rh_peer owner, const char *name)
{
    if (!lookup_is_open(oob, request_id))
        return false;
    struct cached_lookup *entry = find(oob, owner, name);
    if (!entry && entry_add(oob, request_id, owner, name))
        return true;
    oob_lookup_cancel(oob, request_id);
    if (!entry)
        return false;
    entry->asked_at = oob_now(oob);
    if (!entry->answer || !is_in_touch(oob, owner))
        return !entry->answer;
    struct oob_value value = {
        .data = entry->answer->bytes, .length = entry->answer->length, .version = entry->version};
    oob->callbacks.found(oob->callbacks.user, request_id, value, &(rh_error){RH_OK, ""});
    entry_free(entry);
    return false;
}

void lookup_cache_drop(struct oob *oob, rh_peer owner, const char *name)
{
    struct cached_lookup *entry = find(oob, owner, name);
    if (entry)
        entry_free(entry);
}

void lookup_cache_doubt(struct oob *oob, rh_peer owner, const char *name, uint64_t version)
{
    struct cached_lookup *entry = find(oob, owner, name);
    if (entry && entry->version != version)
        set_answer(entry, NULL, 0);
}

void lookup_cache_drop_owners(struct oob *oob, rh_peer first, rh_peer last)
{
    struct list *lists[] = {&oob->kvs->lookup_cache.unanswered, &oob->kvs->lookup_cache.answered};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_for_each (entry, lists[i], struct cached_lookup, node)
            if (entry->owner >= first && entry->owner <= last)
                entry_free(entry);
}

void lookup_cache_free(struct oob *oob)
{
    size_t position = 0;
    for (struct cached_lookup *entry; (entry = map_next(&oob->kvs->lookup_cache.by_name, &position));)
        blob_release(entry->answer);
    map_free_with_values(&oob->kvs->lookup_cache.by_name);
}
