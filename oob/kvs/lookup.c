#include "oob/kvs/state.h"

#include <stdlib.h>
#include <string.h>

/* The server may be asked so many about its own values, and as many about those that it holds. */
enum { LOOKUPS_MAX = 4096, WATCHERS_MAX = 2 * LOOKUPS_MAX + LOOKUP_CACHE_MAX };

/* Cancelled lookups count towards neither of those, so what they leave on its way has bounds of its own. */
enum { UNREAD_MAX = 256 * 1024, TOLD_BYTES_MAX = 1024 * 1024 };

/* A question about a value. The asker keeps one in peer->kvs->lookups, or in server.lookups if it is for
 * whichever process is the server. The one that was asked keeps one in peer->kvs->watchers, until it has
 * news. */
struct query {
    struct list node;
    struct queries *among;
    struct peer *peer; /* the other side; NULL in server.lookups */
    uint64_t request_id;
    uint64_t seen;
    bool for_server;
    union {
        struct lookup_callback callback; /* the asker's */
        struct list in_all;              /* among values.interests */
    };
    char name[];
};

static struct query *query_new(struct oob *oob, struct queries *among, const Wire__Ask *ask)
{
    struct query *query = oob_allocate(oob, sizeof *query + strlen(ask->name) + 1);
    if (!query)
        return NULL;
    *query = (struct query){
        .among = among, .request_id = ask->request_id, .seen = ask->seen, .for_server = ask->for_server};
    memcpy(query->name, ask->name, strlen(ask->name) + 1);
    list_append(&among->all, &query->node);
    among->count++;
    return query;
}

static void query_free(struct query *query)
{
    list_remove(&query->node);
    query->among->count--;
    free(query);
}

/* ---- The asker ---- */

static void lookup_free(struct oob *oob, struct query *lookup)
{
    map_remove(&oob->kvs->values.lookups, map_key(lookup->request_id, 0));
    lookup->among->lookup_cache -= lookup->callback.is_retry;
    query_free(lookup);
}

static struct query *lookup_find(const struct oob *oob, uint64_t request_id)
{
    return map_get(&oob->kvs->values.lookups, map_key(request_id, 0));
}

static void set_callback(struct query *lookup, struct lookup_callback callback)
{
    lookup->among->lookup_cache -= lookup->callback.is_retry;
    lookup->among->lookup_cache += callback.is_retry;
    lookup->callback = callback;
}

bool values_is_asking(const struct oob *oob, uint64_t request_id)
{
    return lookup_find(oob, request_id);
}

void values_divert(struct oob *oob, uint64_t request_id, struct lookup_callback callback)
{
    set_callback(lookup_find(oob, request_id), callback);
}

static struct peer *asked_of(const struct oob *oob, const struct query *lookup)
{
    return lookup->for_server ? oob->kvs->server : lookup->peer;
}

static void answer(struct lookup_callback callback, uint64_t request_id, ProtobufCBinaryData data,
                   uint64_t version)
{
    struct oob_value value = {data.len ? (void *)data.data : "", data.len, version};
    callback.found(callback.user, request_id, value, &(rh_error){RH_OK, ""});
}

static void fail(struct oob *oob, struct query *lookup, const rh_error *why)
{
    struct lookup_callback callback = lookup->callback;
    uint64_t request_id = lookup->request_id;
    lookup_free(oob, lookup);
    callback.found(callback.user, request_id, (struct oob_value){0}, why);
}

static void send_question(struct oob *oob, const struct query *lookup)
{
    Wire__Ask ask = WIRE__ASK__INIT;
    ask.request_id = lookup->request_id;
    ask.name = (char *)lookup->name;
    ask.seen = lookup->seen;
    ask.for_server = lookup->for_server;
    if (asked_of(oob, lookup))
        flows_send(asked_of(oob, lookup), ROUTED(ASK, .ask = &ask));
}

/* NULL with a diagnosis if there is nobody to ask. */
static struct queries *lookups_of(struct oob *oob, rh_peer owner, const char *name, rh_error *why)
{
    if (owner != RH_ANY_PEER || oob->failure) {
        struct peer *peer = peer_for_use(oob, owner, why);
        return peer ? &peer->kvs->lookups : NULL;
    }
    if (oob->settings->server)
        return &oob->kvs->server_lookups;
    error_set(why, RH_BAD_CONFIG,
              "%s: only a server can find \"%s\" by its name alone; set `server` to its address", oob->label,
              name);
    return NULL;
}

void values_ask(struct oob *oob, struct lookup_callback callback, uint64_t request_id, rh_peer owner,
                const char *name, uint64_t seen)
{
    Wire__Ask ask = {
        .request_id = request_id, .name = (char *)name, .seen = seen, .for_server = owner == RH_ANY_PEER};
    rh_error why;
    struct queries *lookups = lookups_of(oob, owner, name, &why);
    if (lookups && !callback.is_retry && lookups->count - lookups->lookup_cache == LOOKUPS_MAX) {
        error_set(&why, RH_LIMIT, "%s: cannot watch \"%s\": %d watches are open with %s already", oob->label,
                  name, LOOKUPS_MAX, owner == RH_ANY_PEER ? "the server" : peer_label(oob, owner).text);
        lookups = NULL;
    }
    const struct peer *asked = ask.for_server ? oob->kvs->server : peer_find(oob, owner);
    if (lookups && asked && asked->routing->flows[LANE_OWN].queries >= UNREAD_MAX) {
        error_set(&why, RH_LIMIT,
                  "%s: cannot ask for \"%s\": %s has yet to read %d earlier questions and cancellations",
                  oob->label, name, peer_name(asked).text, UNREAD_MAX);
        lookups = NULL;
    }
    struct query *lookup = lookups ? query_new(oob, lookups, &ask) : NULL;
    if (!lookup) {
        callback.found(callback.user, request_id, (struct oob_value){0}, lookups ? oob->failure : &why);
        return;
    }
    lookup->peer = peer_find(oob, owner);
    set_callback(lookup, callback);
    if (map_put(&oob->kvs->values.lookups, map_key(request_id, 0), lookup)) {
        send_question(oob, lookup);
        return;
    }
    error_no_memory(&why);
    fail(oob, lookup, &why);
}

/* What a fence has brought may be older than what the asker has seen. */
void oob_lookup(struct oob *oob, uint64_t request_id, rh_peer owner, const char *name, uint64_t seen)
{
    struct lookup_callback runtime = {.found = oob->callbacks.found, .user = oob->callbacks.user};
    const Wire__Value *known = seen ? NULL : values_find(oob, owner, name);
    if (known)
        answer(runtime, request_id, known->data, known->version);
    else
        values_ask(oob, runtime, request_id, owner, name, seen);
}

void oob_lookup_cancel(struct oob *oob, uint64_t request_id)
{
    struct query *lookup = lookup_find(oob, request_id);
    if (!lookup)
        return;
    if (asked_of(oob, lookup))
        flows_send(asked_of(oob, lookup), ROUTED(FORGET, .forget = request_id));
    lookup_free(oob, lookup);
}

/* Nothing that was learned earlier may be given after this answer. */
static void forget_older(struct oob *oob, const struct query *lookup, uint64_t version)
{
    rh_peer owner = lookup->for_server ? RH_ANY_PEER : lookup->peer->number;
    if (!lookup->for_server)
        values_forget_older(oob, owner, lookup->name, version ? version : lookup->seen + 1);
    if (lookup->callback.is_retry)
        return;
    if (lookup->seen)
        lookup_cache_doubt(oob, owner, lookup->name, version);
    else
        lookup_cache_drop(oob, owner, lookup->name);
}

void values_take_tell(struct peer *peer, const Wire__Tell *tell)
{
    struct oob *oob = peer->oob;
    struct query *lookup = lookup_find(oob, tell->request_id);
    if (!lookup || asked_of(oob, lookup) != peer)
        return;
    forget_older(oob, lookup, tell->version);
    if (tell->version) {
        struct lookup_callback callback = lookup->callback;
        lookup_free(oob, lookup);
        answer(callback, tell->request_id, tell->data, tell->version);
        return;
    }
    rh_error why;
    error_set(&why, RH_NOT_FOUND, "%s has no value \"%s\"", peer_name(peer).text, lookup->name);
    fail(oob, lookup, &why);
}

void values_ask_server_again(struct oob *oob)
{
    list_for_each (lookup, &oob->kvs->server_lookups.all, struct query, node)
        send_question(oob, lookup);
}

void values_fail_server_lookups(struct oob *oob, const rh_error *why)
{
    list_for_each (lookup, &oob->kvs->server_lookups.all, struct query, node)
        fail(oob, lookup, why);
}

void values_free_server_lookups(struct oob *oob)
{
    list_for_each (lookup, &oob->kvs->server_lookups.all, struct query, node)
        lookup_free(oob, lookup);
}

/* ---- The one that is asked ---- */

static void watcher_free(struct query *watcher)
{
    list_remove(&watcher->in_all);
    query_free(watcher);
}

static bool has_room(const struct peer *peer)
{
    const struct flow *flow = &peer->routing->flows[LANE_OWN];
    return flow->queued - flow->acknowledged < TOLD_BYTES_MAX;
}

static const Wire__Value *value_asked_for(const struct oob *oob, const char *name, bool for_server)
{
    return for_server ? name_server_find(oob, name) : values_find(oob, oob->rank, name);
}

/* `value` is NULL if there is none. False if that is no news to the asker, or has to wait. */
static bool tell(struct peer *peer, uint64_t request_id, uint64_t seen, const Wire__Value *value)
{
    if (!has_room(peer)) {
        peer->kvs->watchers.deferred = true;
        return false;
    }
    Wire__Tell told = WIRE__TELL__INIT;
    told.request_id = request_id;
    if (value) {
        told.data = value->data;
        told.version = value->version;
    }
    if (told.version != seen)
        flows_send(peer, ROUTED(TELL, .tell = &told));
    return told.version != seen;
}

void values_take_ask(struct peer *peer, const Wire__Ask *ask)
{
    struct oob *oob = peer->oob;
    if (peer->kvs->watchers.count == WATCHERS_MAX || strlen(ask->name) > OOB_VALUE_NAME_MAX) {
        rh_error why;
        error_set(&why, RH_PROTOCOL, "%s: %s breaks the limits on watches", oob->label, peer_name(peer).text);
        peer_end(peer, &why);
        return;
    }
    const Wire__Value *value = value_asked_for(oob, ask->name, ask->for_server);
    struct query *watcher =
        tell(peer, ask->request_id, ask->seen, value) ? NULL : query_new(oob, &peer->kvs->watchers, ask);
    if (!watcher)
        return;
    watcher->peer = peer;
    list_append(&oob->kvs->values.watchers, &watcher->in_all);
}

void values_tell_deferred(struct peer *peer)
{
    if (!peer->kvs->watchers.deferred || !has_room(peer))
        return;
    peer->kvs->watchers.deferred = false;
    list_for_each (watcher, &peer->kvs->watchers.all, struct query, node) {
        if (tell(peer, watcher->request_id, watcher->seen,
                 value_asked_for(peer->oob, watcher->name, watcher->for_server)))
            watcher_free(watcher);
        else if (peer->kvs->watchers.deferred)
            return;
    }
}

void values_take_forget(struct peer *peer, uint64_t request_id)
{
    list_for_each (watcher, &peer->kvs->watchers.all, struct query, node)
        if (watcher->request_id == request_id)
            watcher_free(watcher);
}

void values_announce(struct oob *oob, const char *name, bool as_server, const Wire__Value *value)
{
    list_for_each (watcher, &oob->kvs->values.watchers, struct query, in_all)
        if (watcher->for_server == as_server && !strcmp(watcher->name, name) &&
            tell(watcher->peer, watcher->request_id, watcher->seen, value))
            watcher_free(watcher);
}

static void watchers_free(struct peer *peer)
{
    list_for_each (watcher, &peer->kvs->watchers.all, struct query, node)
        watcher_free(watcher);
}

void values_init_peer(struct peer *peer)
{
    list_init(&peer->kvs->lookups.all);
    list_init(&peer->kvs->watchers.all);
    list_init(&peer->kvs->entries);
}

void values_free_peer(struct peer *peer)
{
    list_for_each (lookup, &peer->kvs->lookups.all, struct query, node)
        lookup_free(peer->oob, lookup);
    watchers_free(peer);
}

void values_forget_peer(struct peer *peer, const rh_error *why)
{
    list_for_each (lookup, &peer->kvs->lookups.all, struct query, node)
        fail(peer->oob, lookup, why);
    watchers_free(peer);
}
