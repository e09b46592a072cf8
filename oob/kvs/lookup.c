#include "oob/kvs/state.h"

#include <stdlib.h>
#include <string.h>

/* The server may be asked so many about its own values, and as many about those that it holds. */
enum { LOOKUPS_MAX = 4096, WATCHERS_MAX = 2 * LOOKUPS_MAX + LOOKUP_CACHE_MAX + SUCCESSOR_WATCHES_MAX };

/* Cancelled lookups count towards neither of those, so what they leave on its way has bounds of its own. */
enum { UNREAD_MAX = 256 * 1024, REPLY_BYTES_MAX = 1024 * 1024 };

/* An open request for a value. The requester keeps one in peer->kvs->lookups, or in kvs->server_lookups if it
 * is for whichever process is the server. The target keeps one in peer->kvs->watchers, until it replies. */
struct query {
    struct list node;
    struct queries *among;
    struct peer *peer; /* the other side; NULL in kvs->server_lookups */
    uint64_t request_id;
    uint64_t seen;
    bool for_server;
    union {
        struct lookup_callback callback; /* the requester's */
        struct list in_name;             /* among values.watchers */
    };
    char name[];
};

static struct query *query_new(struct oob *oob, struct queries *among, const Wire__Get *get)
{
    struct query *query = oob_allocate(oob, sizeof *query + strlen(get->name) + 1);
    if (!query)
        return NULL;
    *query = (struct query){
        .among = among, .request_id = get->request_id, .seen = get->seen, .for_server = get->for_server};
    memcpy(query->name, get->name, strlen(get->name) + 1);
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

/* ---- The requester ---- */

static void lookup_free(struct oob *oob, struct query *lookup)
{
    map_remove(&oob->kvs->values.lookups, map_key(lookup->request_id, 0));
    lookup->among->cached -= lookup->callback.is_cached;
    query_free(lookup);
}

static struct query *lookup_find(const struct oob *oob, uint64_t request_id)
{
    return map_get(&oob->kvs->values.lookups, map_key(request_id, 0));
}

static void set_callback(struct query *lookup, struct lookup_callback callback)
{
    lookup->among->cached -= lookup->callback.is_cached;
    lookup->among->cached += callback.is_cached;
    lookup->callback = callback;
}

bool lookup_is_open(const struct oob *oob, uint64_t request_id)
{
    return lookup_find(oob, request_id);
}

void lookup_divert(struct oob *oob, uint64_t request_id, struct lookup_callback callback)
{
    set_callback(lookup_find(oob, request_id), callback);
}

static struct peer *target_of(const struct oob *oob, const struct query *lookup)
{
    return lookup->for_server ? oob->kvs->server : lookup->peer;
}

static void answer(struct lookup_callback callback, uint64_t request_id, const Wire__GetReply *reply)
{
    struct oob_value value = {reply->data.len ? (void *)reply->data.data : "", reply->data.len,
                              reply->version, reply->incarnation, reply->age};
    callback.found(callback.user, request_id, value, &(rh_error){RH_OK, ""});
}

static void fail(struct oob *oob, struct query *lookup, const rh_error *why)
{
    struct lookup_callback callback = lookup->callback;
    uint64_t request_id = lookup->request_id;
    lookup_free(oob, lookup);
    callback.found(callback.user, request_id, (struct oob_value){0}, why);
}

static void send_get(struct oob *oob, const struct query *lookup)
{
    Wire__Get get = WIRE__GET__INIT;
    get.request_id = lookup->request_id;
    get.name = (char *)lookup->name;
    get.seen = lookup->seen;
    get.for_server = lookup->for_server;
    if (target_of(oob, lookup))
        flows_send(target_of(oob, lookup), ROUTED(GET, .get = &get));
}

/* NULL with a diagnosis if there is nobody to ask. */
static struct queries *lookups_of(struct oob *oob, rh_peer owner, const char *name, rh_error *why)
{
    if (owner != RH_ANY_PEER || oob->failure) {
        struct peer *peer = peer_for_use(oob, owner, why);
        return peer ? &peer->kvs->lookups : NULL;
    }
    if (oob->settings->server.count)
        return &oob->kvs->server_lookups;
    error_set(why, RH_BAD_CONFIG,
              "%s: only a server can find \"%s\" by its name alone; set `server` to its address", oob->label,
              name);
    return NULL;
}

void lookup_start(struct oob *oob, struct lookup_callback callback, uint64_t request_id, rh_peer owner,
                  const char *name, uint64_t seen)
{
    Wire__Get get = {
        .request_id = request_id, .name = (char *)name, .seen = seen, .for_server = owner == RH_ANY_PEER};
    rh_error why;
    struct queries *lookups = lookups_of(oob, owner, name, &why);
    if (lookups && !callback.is_cached && lookups->count - lookups->cached == LOOKUPS_MAX) {
        error_set(&why, RH_LIMIT, "%s: cannot watch \"%s\": %d watches are open with %s already", oob->label,
                  name, LOOKUPS_MAX, owner == RH_ANY_PEER ? "the server" : peer_label(oob, owner).text);
        lookups = NULL;
    }
    const struct peer *asked = !lookups ? NULL : get.for_server ? oob->kvs->server : peer_find(oob, owner);
    if (asked && asked->routing->flows[LANE_OWN].queries >= UNREAD_MAX) {
        error_set(&why, RH_LIMIT,
                  "%s: cannot ask for \"%s\": %s has yet to read %d earlier questions and cancellations",
                  oob->label, name, peer_name(asked).text, UNREAD_MAX);
        lookups = NULL;
    }
    struct query *lookup = lookups ? query_new(oob, lookups, &get) : NULL;
    if (!lookup) {
        callback.found(callback.user, request_id, (struct oob_value){0}, lookups ? oob->failure : &why);
        return;
    }
    lookup->peer = peer_find(oob, owner);
    set_callback(lookup, callback);
    if (map_put(&oob->kvs->values.lookups, map_key(request_id, 0), lookup)) {
        send_get(oob, lookup);
        return;
    }
    error_no_memory(&why);
    fail(oob, lookup, &why);
}

/* What a fence has brought may be older than what the requester has seen. */
void oob_lookup(struct oob *oob, uint64_t request_id, rh_peer owner, const char *name, uint64_t seen)
{
    struct lookup_callback runtime = {.found = oob->callbacks.found, .user = oob->callbacks.user};
    const Wire__Value *known = seen ? NULL : values_find(oob, owner, name);
    if (known)
        answer(runtime, request_id, &(Wire__GetReply){.data = known->data, .version = known->version});
    else
        lookup_start(oob, runtime, request_id, owner, name, seen);
}

void oob_lookup_cancel(struct oob *oob, uint64_t request_id)
{
    struct query *lookup = lookup_find(oob, request_id);
    if (!lookup)
        return;
    if (target_of(oob, lookup))
        flows_send(target_of(oob, lookup), ROUTED(CANCEL, .cancel = request_id));
    lookup_free(oob, lookup);
}

/* Nothing that was learned earlier may be given after this answer. */
static void invalidate_older(struct oob *oob, const struct query *lookup, uint64_t version)
{
    rh_peer owner = lookup->for_server ? RH_ANY_PEER : lookup->peer->number;
    if (!lookup->for_server)
        values_invalidate_older(oob, owner, lookup->name, version ? version : lookup->seen + 1);
    if (lookup->callback.is_cached)
        return;
    if (lookup->seen)
        lookup_cache_doubt(oob, owner, lookup->name, version);
    else
        lookup_cache_drop(oob, owner, lookup->name);
}

void lookup_take_reply(struct peer *peer, const Wire__GetReply *reply)
{
    struct oob *oob = peer->oob;
    struct query *lookup = lookup_find(oob, reply->request_id);
    if (!lookup || target_of(oob, lookup) != peer)
        return;
    invalidate_older(oob, lookup, reply->version);
    if (reply->version) {
        struct lookup_callback callback = lookup->callback;
        lookup_free(oob, lookup);
        answer(callback, reply->request_id, reply);
        return;
    }
    rh_error why;
    error_set(&why, RH_NOT_FOUND, "%s has no value \"%s\"", peer_name(peer).text, lookup->name);
    fail(oob, lookup, &why);
}

void lookups_resend_to_server(struct oob *oob)
{
    list_for_each (lookup, &oob->kvs->server_lookups.all, struct query, node)
        send_get(oob, lookup);
}

void lookups_fail(struct oob *oob, struct queries *lookups, const rh_error *why)
{
    list_for_each (lookup, &lookups->all, struct query, node)
        fail(oob, lookup, why);
}

void lookups_free(struct oob *oob, struct queries *lookups)
{
    list_for_each (lookup, &lookups->all, struct query, node)
        lookup_free(oob, lookup);
}

/* ---- The target ---- */

static struct list *watchers_of(const struct oob *oob, const char *name, bool for_server)
{
    return map_get(&oob->kvs->values.watchers, map_name_key(name, for_server));
}

static void watcher_add(struct peer *peer, const Wire__Get *get)
{
    struct values *values = &peer->oob->kvs->values;
    struct query *watcher = query_new(peer->oob, &peer->kvs->watchers, get);
    struct map_key key = map_name_key(get->name, get->for_server != 0);
    struct list *others = map_get(&values->watchers, key);
    if (watcher && !others && (others = map_put_new(&values->watchers, key, sizeof *others)))
        list_init(others);
    if (watcher && others) {
        watcher->peer = peer;
        list_append(others, &watcher->in_name);
        values->watcher_count++;
    } else if (watcher) {
        query_free(watcher);
        oob_out_of_memory(peer->oob);
    }
}

static void watcher_free(struct query *watcher)
{
    struct oob *oob = watcher->peer->oob;
    list_remove(&watcher->in_name);
    if (list_empty(watchers_of(oob, watcher->name, watcher->for_server)))
        free(map_remove(&oob->kvs->values.watchers, map_name_key(watcher->name, watcher->for_server)));
    oob->kvs->values.watcher_count--;
    query_free(watcher);
}

static bool has_room(const struct peer *peer)
{
    const struct flow *flow = &peer->routing->flows[LANE_OWN];
    return flow->queued - flow->acknowledged < REPLY_BYTES_MAX;
}

static Wire__GetReply reply_for(const struct oob *oob, const char *name, bool for_server)
{
    Wire__GetReply reply = WIRE__GET_REPLY__INIT;
    const Wire__Value *own = for_server ? NULL : values_find(oob, oob->rank, name);
    const struct entry *entry = for_server ? topic_latest(directory_topic(&oob->kvs->directory, name)) : NULL;
    if (own || entry) {
        reply.data = own ? own->data : entry->record.data;
        reply.version = own ? own->version : entry->version;
    }
    if (entry && entry->record.is_uri) {
        reply.incarnation = entry->owner;
        reply.age = directory_now(oob) - entry->record.stamp;
    }
    return reply;
}

/* False if the requester has seen that version, or the reply must wait. */
static bool send_reply(struct peer *peer, uint64_t request_id, uint64_t seen, Wire__GetReply reply)
{
    if (!has_room(peer)) {
        peer->kvs->watchers.deferred = true;
        return false;
    }
    reply.request_id = request_id;
    if (reply.version != seen)
        flows_send(peer, ROUTED(GET_REPLY, .get_reply = &reply));
    return reply.version != seen;
}

void lookup_take_get(struct peer *peer, const Wire__Get *get)
{
    struct oob *oob = peer->oob;
    if (peer->kvs->watchers.count == WATCHERS_MAX || strlen(get->name) > OOB_VALUE_NAME_MAX) {
        rh_error why;
        error_set(&why, RH_PROTOCOL, "%s: %s breaks the limits on watches", oob->label, peer_name(peer).text);
        peer_end(peer, &why);
    } else if (!send_reply(peer, get->request_id, get->seen, reply_for(oob, get->name, get->for_server))) {
        watcher_add(peer, get);
    }
}

void watchers_send_deferred(struct peer *peer)
{
    if (!peer->kvs->watchers.deferred || !has_room(peer))
        return;
    peer->kvs->watchers.deferred = false;
    list_for_each (watcher, &peer->kvs->watchers.all, struct query, node) {
        if (send_reply(peer, watcher->request_id, watcher->seen,
                       reply_for(peer->oob, watcher->name, watcher->for_server)))
            watcher_free(watcher);
        else if (peer->kvs->watchers.deferred)
            return;
    }
}

void lookup_take_cancel(struct peer *peer, uint64_t request_id)
{
    list_for_each (watcher, &peer->kvs->watchers.all, struct query, node)
        if (watcher->request_id == request_id)
            watcher_free(watcher);
}

/* The list may be freed with its last item, when the loop has no more use for it. */
void watchers_notify(struct oob *oob, const char *name, bool as_server)
{
    struct list *watchers = watchers_of(oob, name, as_server);
    if (!watchers)
        return;
    Wire__GetReply reply = reply_for(oob, name, as_server);
    list_for_each (watcher, watchers, struct query, in_name)
        if (!strcmp(watcher->name, name) &&
            send_reply(watcher->peer, watcher->request_id, watcher->seen, reply))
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
}

void values_free_peer(struct peer *peer)
{
    lookups_free(peer->oob, &peer->kvs->lookups);
    watchers_free(peer);
}

void values_forget_peer(struct peer *peer, const rh_error *why)
{
    lookups_fail(peer->oob, &peer->kvs->lookups, why);
    watchers_free(peer);
}
