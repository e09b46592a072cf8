#include "oob/kvs/state.h"

#include <stdlib.h>
#include <string.h>

#define LONG_AGO ((nanos)INT64_MIN)

/* A member has less than this of changes on their way, so only one that reads no answers gets there. */
enum { UNREAD_BYTES_MAX = 128 * 1024 * 1024 };

/* All entries under one name. It lasts while it has one, or is a tombstone. */
struct topic {
    struct list entries; /* by stamp */
    struct {
        uint64_t publisher; /* an incarnation */
        uint64_t number;    /* 0 if there has been none */
        nanos stamp;
    } kept; /* the last change to the kept value */
    struct list in_tombstones;
    char name[];
};

struct entry {
    Wire__Value value;
    nanos stamp;
    struct topic *topic;
    struct list in_topic;
    const struct peer *owner; /* NULL if it is kept */
    struct list in_owner;
    uint8_t data[];
};

/* ---- Topics ---- */

const Wire__Value *name_server_find(const struct oob *oob, const char *name)
{
    struct topic *topic = map_get(&oob->kvs->name_server.topics, map_name_key(name, 0));
    struct entry *latest = topic ? list_last(&topic->entries, struct entry, in_topic) : NULL;
    return latest ? &latest->value : NULL;
}

static struct topic *topic_for(struct oob *oob, const char *name)
{
    struct map *topics = &oob->kvs->name_server.topics;
    struct topic *topic = map_get(topics, map_name_key(name, 0));
    if (topic)
        return topic;
    topic = map_put_new(topics, map_name_key(name, 0), sizeof *topic + strlen(name) + 1);
    if (!topic) {
        oob_out_of_memory(oob);
        return NULL;
    }
    list_init(&topic->entries);
    list_init(&topic->in_tombstones);
    memcpy(topic->name, name, strlen(name) + 1);
    return topic;
}

static void free_if_unused(struct name_server *server, struct topic *topic)
{
    if (list_empty(&topic->entries) && list_empty(&topic->in_tombstones))
        free(map_remove(&server->topics, map_name_key(topic->name, 0)));
}

static void topic_changed(struct oob *oob, struct topic *topic)
{
    watchers_notify(oob, topic->name, true, name_server_find(oob, topic->name));
    free_if_unused(&oob->kvs->name_server, topic);
}

static void remove_tombstone(struct name_server *server, struct topic *topic)
{
    server->tombstone_count -= !list_empty(&topic->in_tombstones);
    list_remove(&topic->in_tombstones);
}

static void add_tombstone(struct name_server *server, struct topic *topic)
{
    if (server->tombstone_count == TOMBSTONES_MAX) {
        struct topic *oldest = list_first(&server->tombstones, struct topic, in_tombstones);
        server->horizon = MAX(server->horizon, oldest->kept.stamp);
        oldest->kept.number = 0;
        remove_tombstone(server, oldest);
        free_if_unused(server, oldest);
    }
    list_append(&server->tombstones, &topic->in_tombstones);
    server->tombstone_count++;
}

/* ---- Entries ---- */

static size_t cost_of(size_t length)
{
    return sizeof(struct topic) + OOB_VALUE_NAME_MAX + sizeof(struct entry) + length;
}

static struct entry *entry_of(const struct topic *topic, const struct peer *owner)
{
    list_for_each (entry, &topic->entries, struct entry, in_topic)
        if (entry->owner == owner)
            return entry;
    return NULL;
}

static void add_entry(struct peer *member, struct topic *topic, const Wire__Entry *wire, nanos stamp)
{
    struct oob *oob = member->oob;
    struct entry *entry = oob_allocate(oob, sizeof *entry + wire->data.len);
    if (!entry)
        return;
    if (wire->data.len)
        memcpy(entry->data, wire->data.data, wire->data.len);
    entry->value.version = ++oob->kvs->values.last_version;
    entry->value.data = (ProtobufCBinaryData){wire->data.len, entry->data};
    entry->stamp = stamp;
    entry->topic = topic;
    entry->owner = wire->kept ? NULL : member;
    struct list *before = topic->entries.previous;
    while (before != &topic->entries && CONTAINER_OF(before, struct entry, in_topic)->stamp > stamp)
        before = before->previous;
    list_insert_after(before, &entry->in_topic);
    list_init(&entry->in_owner);
    if (!wire->kept)
        list_append(&member->kvs->entries, &entry->in_owner);
    oob->kvs->name_server.bytes += cost_of(wire->data.len);
}

static void entry_free(struct oob *oob, struct entry *entry)
{
    oob->kvs->name_server.bytes -= cost_of(entry->value.data.len);
    list_remove(&entry->in_topic);
    list_remove(&entry->in_owner);
    free(entry);
}

/* A member's URI always has room, so that a full server still brings processes together. */
static bool has_room(const struct peer *member, const Wire__Entry *wire, const struct entry *old)
{
    size_t freed = old ? cost_of(old->value.data.len) : 0;
    size_t needed = wire->withdrawn ? 0 : cost_of(wire->data.len);
    bool is_uri = !wire->number && !wire->kept && list_empty(&member->kvs->entries);
    return is_uri || needed <= freed ||
           member->oob->kvs->name_server.bytes - freed + needed <= NAME_SERVER_BYTES_MAX;
}

/* A change is never older than the one that it replaces, so this may raise the stamp. */
static Wire__EntryStatus apply(struct peer *member, struct topic *topic, const Wire__Entry *wire,
                               nanos *stamp)
{
    struct entry *old = entry_of(topic, wire->kept ? NULL : member);
    if (!has_room(member, wire, old)) {
        rh_error why;
        error_set(&why, RH_LIMIT, "refused a value from %s: a server holds at most %d MiB",
                  peer_name(member).text, NAME_SERVER_BYTES_MAX >> 20);
        callers_complain(member->oob, &why);
        return WIRE__ENTRY_STATUS__NO_ROOM;
    }
    if (old) {
        *stamp = MAX(*stamp, old->stamp);
        entry_free(member->oob, old);
    }
    if (!wire->withdrawn)
        add_entry(member, topic, wire, *stamp);
    return WIRE__ENTRY_STATUS__APPLIED;
}

/* ---- Kept values ---- */

/* So that it does not bring that value back to a server that has restarted. */
static void send_replaced(struct oob *oob, struct topic *topic)
{
    const struct publisher *publisher = publisher_find(oob, topic->kept.publisher);
    Wire__EntryResult notice = WIRE__ENTRY_RESULT__INIT;
    notice.name = topic->name;
    notice.number = topic->kept.number;
    if (publisher && publisher->peer && list_empty(&topic->in_tombstones))
        flows_send(publisher->peer, ROUTED(REPLACED, .replaced = &notice));
}

static Wire__EntryStatus apply_kept(const struct publisher *publisher, struct topic *topic,
                                    const Wire__Entry *wire, nanos *stamp)
{
    struct oob *oob = publisher->peer->oob;
    bool by_other = topic->kept.number && topic->kept.publisher != publisher->incarnation;
    if (topic->kept.number && !by_other && topic->kept.number == wire->number) {
        *stamp = topic->kept.stamp;
        return WIRE__ENTRY_STATUS__APPLIED;
    }
    Wire__EntryStatus status;
    if (publisher_may_repeat(publisher, wire, &status))
        return status;
    if (by_other && *stamp < topic->kept.stamp)
        return WIRE__ENTRY_STATUS__SUPERSEDED;
    if (!topic->kept.number && *stamp <= oob->kvs->name_server.horizon)
        return WIRE__ENTRY_STATUS__TOO_OLD;
    status = apply(publisher->peer, topic, wire, stamp);
    if (status != WIRE__ENTRY_STATUS__APPLIED)
        return status;
    if (by_other)
        send_replaced(oob, topic);
    topic->kept.stamp = topic->kept.number ? MAX(topic->kept.stamp, *stamp) : *stamp;
    topic->kept.publisher = publisher->incarnation;
    topic->kept.number = wire->number;
    remove_tombstone(&oob->kvs->name_server, topic);
    if (wire->withdrawn)
        add_tombstone(&oob->kvs->name_server, topic);
    return status;
}

static Wire__EntryStatus take_kept(struct peer *member, struct topic *topic, const Wire__Entry *wire,
                                   nanos *stamp)
{
    struct publisher *publisher = publisher_of(member);
    if (!publisher)
        return WIRE__ENTRY_STATUS__NO_ROOM;
    Wire__EntryStatus status = apply_kept(publisher, topic, wire, stamp);
    publisher_note_answer(publisher, wire, status);
    return status;
}

/* ---- From members ---- */

void name_server_take_clock(struct peer *member, nanos theirs)
{
    member->kvs->clock = (struct clock_reading){theirs, oob_real_time(member->oob)};
}

static nanos stamp_of(const struct peer *member, const Wire__Entry *wire)
{
    nanos now = oob_real_time(member->oob);
    if (wire->stamp)
        return MIN(wire->stamp, now);
    struct clock_reading clock = member->kvs->clock;
    if (!clock.own)
        return now;
    if (wire->made_at <= clock.theirs)
        return clock.own - (nanos)MIN((uint64_t)clock.theirs - (uint64_t)wire->made_at, (uint64_t)NEVER);
    return clock.own +
           (nanos)MIN((uint64_t)wire->made_at - (uint64_t)clock.theirs, (uint64_t)(now - clock.own));
}

/* The member's clock may have run slow or stood still since it was read. */
static bool needs_new_reading(const struct peer *member, const Wire__Entry *wire)
{
    if (!member->kvs->clock.own || wire->made_at <= member->kvs->clock.theirs)
        return false;
    const struct name_server *server = &member->oob->kvs->name_server;
    const struct topic *topic = map_get(&server->topics, map_name_key(wire->name, 0));
    const struct entry *latest = topic ? list_last(&topic->entries, struct entry, in_topic) : NULL;
    nanos kept = topic && topic->kept.number ? topic->kept.stamp : server->horizon;
    return stamp_of(member, wire) <= MAX(kept, latest ? latest->stamp : LONG_AGO);
}

static bool keeps_limits(const struct peer *member, const Wire__Entry *wire)
{
    const struct flow *answers = &member->routing->flows[LANE_OWN];
    return strlen(wire->name) <= OOB_VALUE_NAME_MAX && wire->data.len <= OOB_VALUE_MAX &&
           answers->queued - answers->acknowledged <= UNREAD_BYTES_MAX;
}

static void answer(struct peer *member, const Wire__Entry *wire)
{
    struct oob *oob = member->oob;
    struct topic *topic = topic_for(oob, wire->name);
    if (!topic)
        return;
    Wire__EntryResult result = WIRE__ENTRY_RESULT__INIT;
    result.name = wire->name;
    result.number = wire->number;
    result.stamp = stamp_of(member, wire);
    result.status = wire->kept ? take_kept(member, topic, wire, &result.stamp)
                               : apply(member, topic, wire, &result.stamp);
    if (wire->number)
        flows_send(member, ROUTED(ENTRY_RESULT, .entry_result = &result));
    topic_changed(oob, topic);
}

bool name_server_take_entry(struct peer *member, const Wire__Entry *wire)
{
    if (member->messages_ended)
        return true;
    if (!keeps_limits(member, wire)) {
        rh_error why;
        error_set(&why, RH_PROTOCOL, "%s: %s breaks the limits on values", member->oob->label,
                  peer_name(member).text);
        peer_end(member, &why);
        return true;
    }
    if (needs_new_reading(member, wire)) {
        control_signal(member, WIRE__MESSAGE__BODY_ASK_CLOCK);
        return false;
    }
    answer(member, wire);
    return true;
}

void name_server_forget_peer(struct peer *peer)
{
    publishers_forget_peer(peer);
    list_for_each (entry, &peer->kvs->entries, struct entry, in_owner) {
        struct topic *topic = entry->topic;
        entry_free(peer->oob, entry);
        topic_changed(peer->oob, topic);
    }
}

void name_server_init(struct oob *oob)
{
    list_init(&oob->kvs->name_server.publishers.absent);
    list_init(&oob->kvs->name_server.tombstones);
    oob->kvs->name_server.horizon = LONG_AGO;
}

void name_server_free(struct oob *oob)
{
    size_t position = 0;
    for (struct topic *topic; (topic = map_next(&oob->kvs->name_server.topics, &position));)
        list_for_each (entry, &topic->entries, struct entry, in_topic)
            entry_free(oob, entry);
    map_free_with_values(&oob->kvs->name_server.topics);
    map_free_with_values(&oob->kvs->name_server.publishers.by_incarnation);
}
