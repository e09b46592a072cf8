/* This tells followers of the names under their prefixes.
 *
 * A first view leaves in the order of the names, and only as fast as the member takes it. Meanwhile the
 * follower also hears of changes to the names that have left. So when the last name leaves, what it has is
 * the directory of that moment, and the server has kept no copy for it. */
#include "oob/server/state.h"

#include <stdlib.h>
#include <string.h>

enum {
    PART_BYTES = 48 * 1024,        /* with one more value, it still fits a routed message */
    VIEW_AHEAD_MAX = 256 * 1024,   /* of what the member has acknowledged */
    BACKLOG_MAX = 8 * 1024 * 1024, /* beyond which a follower must start again */
};

/* The followers whose prefixes have one hash. */
struct bucket {
    struct list followers;
};

struct follower {
    struct list in_client;
    struct list in_bucket;
    struct list in_unflushed;
    struct client *client;
    uint64_t id;
    bool once;
    bool begun; /* a part of the view has left */
    bool complete;
    struct text unsent;                /* packed Names */
    char last[OOB_VALUE_NAME_MAX + 1]; /* that the view has come to; empty before the first */
    char prefix[];
};

static struct map_key prefix_key(const char *name, size_t length)
{
    return map_key(bytes_hash(name, length), length);
}

static uint64_t backlog_of(const struct follower *follower)
{
    const struct flow *flow = &follower->client->peer->routing->flows[LANE_OWN];
    return flow->queued - flow->acknowledged;
}

static void drop_unsent(struct follower *follower)
{
    free(follower->unsent.data);
    follower->unsent = (struct text){0};
    list_remove(&follower->in_unflushed);
}

static void send_part(struct follower *follower)
{
    struct peer *peer = follower->client->peer;
    Wire__Listing listing = WIRE__LISTING__INIT;
    listing.id = follower->id;
    listing.restart = !follower->begun;
    listing.complete = follower->complete;
    listing.names = (ProtobufCBinaryData){follower->unsent.length, (uint8_t *)follower->unsent.data};
    if (follower->unsent.failed)
        oob_out_of_memory(peer->oob);
    flows_send(peer, ROUTED(LISTING, .listing = &listing));
    follower->begun = true;
    drop_unsent(follower);
}

static void follower_free(struct follower *follower)
{
    struct server *server = follower->client->peer->oob->server;
    size_t length = strlen(follower->prefix);
    struct map_key key = prefix_key(follower->prefix, length);
    list_remove(&follower->in_bucket);
    if (list_empty(&((struct bucket *)map_get(&server->prefixes, key))->followers))
        free(map_remove(&server->prefixes, key));
    server->prefix_lengths[length]--;
    server->follower_count--;
    list_remove(&follower->in_client);
    drop_unsent(follower);
    free(follower);
}

/* NULL after oob_out_of_memory(). */
static struct blob *pack_topic(struct oob *oob, const struct topic *topic)
{
    const struct entry *latest = topic_latest(topic);
    Wire__Named item = WIRE__NAMED__INIT;
    item.name = (char *)topic->name;
    if (latest) {
        item.data = latest->record.data;
        item.version = latest->version;
    }
    Wire__Names names = WIRE__NAMES__INIT;
    names.n_items = 1;
    names.items = (Wire__Named *[]){&item};
    struct blob *packed = blob_pack(&names.base);
    if (!packed)
        oob_out_of_memory(oob);
    return packed;
}

static bool has_prefix(const char *name, const char *prefix)
{
    return !strncmp(name, prefix, strlen(prefix));
}

/* ---- The first view ---- */

/* False if there is none. */
static bool add_next_name(struct follower *follower)
{
    struct oob *oob = follower->client->peer->oob;
    const struct treap *topics = &oob->kvs->directory.topics;
    const struct treap_node *node =
        *follower->last ? treap_after(topics, follower->last) : treap_from(topics, follower->prefix);
    if (!node || !has_prefix(node->name, follower->prefix))
        return false;
    text_copy(follower->last, sizeof follower->last, node->name);
    const struct topic *topic = CONTAINER_OF(node, struct topic, node);
    struct blob *packed = topic_latest(topic) ? pack_topic(oob, topic) : NULL;
    if (packed)
        text_add_bytes(&follower->unsent, packed->bytes, packed->length);
    blob_release(packed);
    return true;
}

static void continue_view(struct follower *follower)
{
    while (!follower->complete && backlog_of(follower) < VIEW_AHEAD_MAX) {
        follower->complete = !add_next_name(follower);
        if (follower->complete || follower->unsent.length >= PART_BYTES)
            send_part(follower);
    }
    if (follower->complete && follower->once)
        follower_free(follower);
}

void followers_resume(struct peer *peer)
{
    list_for_each (follower, &peer->client->followers, struct follower, in_client)
        continue_view(follower);
}

bool followers_add(struct client *client, const Wire__Follow *follow)
{
    struct oob *oob = client->peer->oob;
    struct server *server = oob->server;
    if (list_length(&client->followers) == 2 * (size_t)FOLLOWS_MAX)
        return false;
    size_t length = strlen(follow->prefix);
    struct map_key key = prefix_key(follow->prefix, length);
    struct follower *follower = calloc(1, sizeof *follower + length + 1);
    struct bucket *bucket = map_get(&server->prefixes, key);
    if (follower && !bucket && (bucket = map_put_new(&server->prefixes, key, sizeof *bucket)))
        list_init(&bucket->followers);
    if (!follower || !bucket) {
        free(follower);
        oob_out_of_memory(oob);
        return true;
    }
    *follower = (struct follower){.client = client, .id = follow->id, .once = follow->once};
    memcpy(follower->prefix, follow->prefix, length + 1);
    list_init(&follower->in_unflushed);
    list_append(&client->followers, &follower->in_client);
    list_append(&bucket->followers, &follower->in_bucket);
    server->prefix_lengths[length]++;
    server->follower_count++;
    continue_view(follower);
    return true;
}

void followers_remove(struct client *client, uint64_t id)
{
    list_for_each (follower, &client->followers, struct follower, in_client)
        if (follower->id == id)
            follower_free(follower);
}

void followers_remove_all(struct client *client)
{
    list_for_each (follower, &client->followers, struct follower, in_client)
        follower_free(follower);
}

/* ---- Changes ---- */

/* The new view begins when the member next acknowledges something. */
static void start_again(struct follower *follower)
{
    drop_unsent(follower);
    follower->begun = false;
    follower->complete = false;
    *follower->last = '\0';
}

static void add_change(struct follower *follower, const struct blob *packed)
{
    if (backlog_of(follower) > BACKLOG_MAX) {
        start_again(follower);
        return;
    }
    text_add_bytes(&follower->unsent, packed->bytes, packed->length);
    list_append_once(&follower->client->peer->oob->server->unflushed, &follower->in_unflushed);
    if (follower->unsent.length >= PART_BYTES)
        send_part(follower);
}

void followers_notify(struct oob *oob, const struct topic *topic)
{
    struct server *server = oob->server;
    struct blob *packed = NULL;
    size_t most = server->follower_count ? strlen(topic->name) + 1 : 0;
    for (size_t length = 0; length < most; length++) {
        const struct bucket *bucket = server->prefix_lengths[length]
                                          ? map_get(&server->prefixes, prefix_key(topic->name, length))
                                          : NULL;
        if (!bucket || (!packed && !(packed = pack_topic(oob, topic))))
            continue;
        list_for_each (follower, &bucket->followers, struct follower, in_bucket)
            if (has_prefix(topic->name, follower->prefix) &&
                (follower->complete || strcmp(topic->name, follower->last) <= 0))
                add_change(follower, packed);
    }
    blob_release(packed);
}

void followers_flush(struct oob *oob)
{
    list_for_each (follower, &oob->server->unflushed, struct follower, in_unflushed)
        send_part(follower);
}
