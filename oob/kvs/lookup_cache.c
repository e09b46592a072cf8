#include "oob/kvs/state.h"

#include <stdlib.h>
#include <string.h>

/* For how long one keeps its place when all are taken. Without that, a program that goes round more names
 * than there are places would find none. */
#define UNANSWERED_TERM SECOND
#define ANSWERED_TERM (10 * SECOND)

/* One that nobody asks for stops following a value that keeps changing. */
#define ABANDONED_AFTER (600 * SECOND)

struct retry {
    struct list node;
    struct oob *oob;
    uint64_t request_id; /* of its question */
    rh_peer owner;
    nanos began;
    nanos asked_at;
    struct blob *answer; /* or NULL */
    uint64_t version;
    char name[];
};

static struct map_key key_of(rh_peer owner, const char *name)
{
    return map_key((uint64_t)owner, bytes_hash(name, strlen(name)));
}

static struct retry *find(const struct oob *oob, rh_peer owner, const char *name)
{
    struct retry *retry = map_get(&oob->kvs->lookup_cache.by_name, key_of(owner, name));
    return retry && !strcmp(retry->name, name) ? retry : NULL;
}

static void tell_due(const struct oob *oob)
{
    if (oob->callbacks.lookup_due)
        oob->callbacks.lookup_due(oob->callbacks.user);
}

static void retry_end(struct retry *retry)
{
    tell_due(retry->oob);
    oob_lookup_cancel(retry->oob, retry->request_id);
    map_remove(&retry->oob->kvs->lookup_cache.by_name, key_of(retry->owner, retry->name));
    list_remove(&retry->node);
    blob_release(retry->answer);
    free(retry);
}

static void set_answer(struct retry *retry, struct blob *answer, uint64_t version)
{
    struct lookup_cache *lookup_cache = &retry->oob->kvs->lookup_cache;
    if (!answer != !retry->answer) {
        tell_due(retry->oob);
        list_remove(&retry->node);
        list_append(answer ? &lookup_cache->answered : &lookup_cache->unanswered, &retry->node);
    }
    blob_release(retry->answer);
    retry->answer = answer;
    retry->version = version;
}

static void take_answer(void *user, uint64_t request_id, struct oob_value value, const rh_error *why)
{
    struct retry *retry = user;
    struct blob *answer = why->status == RH_OK ? blob_copy(value.data, value.length) : NULL;
    bool abandoned = retry->answer && oob_now(retry->oob) >= retry->asked_at + ABANDONED_AFTER;
    set_answer(retry, answer, value.version);
    if (abandoned || (!answer && why->status != RH_NOT_FOUND))
        retry_end(retry);
    else
        values_ask(retry->oob, (struct lookup_callback){take_answer, retry, true}, request_id, retry->owner,
                   retry->name, value.version);
}

static bool end_first_after(struct list *list, nanos term)
{
    struct retry *first = list_first(list, struct retry, node);
    if (!first || oob_now(first->oob) < first->began + term)
        return false;
    retry_end(first);
    return true;
}

static bool make_room(struct lookup_cache *lookup_cache)
{
    return lookup_cache->by_name.count < LOOKUP_CACHE_MAX ||
           end_first_after(&lookup_cache->unanswered, UNANSWERED_TERM) ||
           end_first_after(&lookup_cache->answered, ANSWERED_TERM);
}

/* Takes over the lookup's question, unless it gives false. */
static bool retry_begin(struct oob *oob, uint64_t request_id, rh_peer owner, const char *name)
{
    struct lookup_cache *lookup_cache = &oob->kvs->lookup_cache;
    if (map_get(&lookup_cache->by_name, key_of(owner, name)) || !make_room(lookup_cache))
        return false;
    struct retry *retry = malloc(sizeof *retry + strlen(name) + 1);
    if (!retry || !map_put(&lookup_cache->by_name, key_of(owner, name), retry)) {
        free(retry);
        return false;
    }
    nanos now = oob_now(oob);
    *retry =
        (struct retry){.oob = oob, .request_id = request_id, .owner = owner, .began = now, .asked_at = now};
    memcpy(retry->name, name, strlen(name) + 1);
    list_append(&lookup_cache->unanswered, &retry->node);
    values_divert(oob, request_id, (struct lookup_callback){take_answer, retry, true});
    return true;
}

/* No news of a change can come while the connection is down. */
static bool is_in_touch(const struct oob *oob, rh_peer owner)
{
    const struct peer *asked = owner == RH_ANY_PEER ? oob->kvs->server : peer_find(oob, owner);
    return asked && !asked->routing->stalled && (!asked->session || asked->connection);
}

bool oob_lookup_time_out(struct oob *oob, uint64_t request_id, rh_peer owner, const char *name)
{
    if (!values_is_asking(oob, request_id))
        return false;
    struct retry *retry = find(oob, owner, name);
    if (!retry && retry_begin(oob, request_id, owner, name))
        return true;
    oob_lookup_cancel(oob, request_id);
    if (!retry)
        return false;
    retry->asked_at = oob_now(oob);
    if (!retry->answer || !is_in_touch(oob, owner))
        return !retry->answer;
    struct oob_value value = {retry->answer->bytes, retry->answer->length, retry->version};
    oob->callbacks.found(oob->callbacks.user, request_id, value, &(rh_error){RH_OK, ""});
    retry_end(retry);
    return false;
}

void lookup_cache_drop(struct oob *oob, rh_peer owner, const char *name)
{
    struct retry *retry = find(oob, owner, name);
    if (retry)
        retry_end(retry);
}

void lookup_cache_doubt(struct oob *oob, rh_peer owner, const char *name, uint64_t version)
{
    struct retry *retry = find(oob, owner, name);
    if (retry && retry->version != version)
        set_answer(retry, NULL, 0);
}

static void drop_between(struct oob *oob, rh_peer first, rh_peer last)
{
    struct list *lists[] = {&oob->kvs->lookup_cache.unanswered, &oob->kvs->lookup_cache.answered};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_for_each (retry, lists[i], struct retry, node)
            if (retry->owner >= first && retry->owner <= last)
                retry_end(retry);
}

void lookup_cache_drop_for_server(struct oob *oob)
{
    drop_between(oob, RH_ANY_PEER, RH_ANY_PEER);
}

void lookup_cache_drop_for_ranks(struct oob *oob)
{
    drop_between(oob, 0, (rh_peer)oob->size - 1);
}

void lookup_cache_init(struct oob *oob)
{
    list_init(&oob->kvs->lookup_cache.unanswered);
    list_init(&oob->kvs->lookup_cache.answered);
}

void lookup_cache_free(struct oob *oob)
{
    size_t position = 0;
    for (struct retry *retry; (retry = map_next(&oob->kvs->lookup_cache.by_name, &position));) {
        blob_release(retry->answer);
        free(retry);
    }
    map_free(&oob->kvs->lookup_cache.by_name);
}
