#include "oob/kvs/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const folders[] = {[RECORD_VALUE] = "value/",
                                      [RECORD_MEMBER] = "member/",
                                      [RECORD_SERVER] = "server/",
                                      [RECORD_HORIZON] = "horizon/"};

struct record_key record_key(enum record_kind kind, const char *name, uint64_t id)
{
    struct record_key key;
    snprintf(key.text, sizeof key.text, "%s%s%s%" PRIx64, folders[kind], name, *name ? "#" : "", id);
    return key;
}

struct record_key record_key_prefix(const char *name)
{
    struct record_key key;
    snprintf(key.text, sizeof key.text, "%s%s#", folders[RECORD_VALUE], name);
    return key;
}

/* ---- Finding ---- */

struct topic *directory_topic(const struct directory *directory, const char *name)
{
    struct treap_node *node = treap_find(&directory->topics, name);
    return node ? CONTAINER_OF(node, struct topic, node) : NULL;
}

static struct map_key entry_key(const struct topic *topic, uint64_t owner)
{
    return map_key((uintptr_t)topic, owner);
}

struct entry *directory_entry(const struct directory *directory, const char *name, uint64_t owner)
{
    return map_get(&directory->entries, entry_key(directory_topic(directory, name), owner));
}

struct member_record *directory_member(const struct directory *directory, uint64_t incarnation)
{
    return map_get(&directory->members, map_key(incarnation, 0));
}

const Record__Server *directory_server(const struct directory *directory, uint64_t incarnation)
{
    return map_get(&directory->servers, map_key(incarnation, 0));
}

struct entry *topic_latest(const struct topic *topic)
{
    return topic ? list_last(&topic->entries, struct entry, in_topic) : NULL;
}

struct entry *topic_registration(const struct topic *topic)
{
    if (topic)
        list_for_each (entry, &topic->entries, struct entry, in_topic)
            if (entry->record.is_uri)
                return entry;
    return NULL;
}

nanos directory_now(const struct oob *oob)
{
    return oob_real_time(oob) + oob->kvs->directory.clock_offset;
}

size_t directory_cost(const char *name, size_t length)
{
    return sizeof(struct topic) + strlen(name) + sizeof(struct entry) + length;
}

/* ---- Members ---- */

static struct member_record *member_for(struct oob *oob, uint64_t incarnation)
{
    struct directory *directory = &oob->kvs->directory;
    struct member_record *member = directory_member(directory, incarnation);
    if (member)
        return member;
    member = map_put_new(&directory->members, map_key(incarnation, 0), sizeof *member);
    if (!member) {
        oob_out_of_memory(oob);
        return NULL;
    }
    *member = (struct member_record){.incarnation = incarnation, .expires = NEVER};
    list_init(&member->entries);
    list_init(&member->in_absent);
    list_init(&member->in_unattended);
    list_append(&directory->changed_members, &member->in_changed);
    return member;
}

void directory_release_member(struct directory *directory, struct member_record *member)
{
    if (member->record || !list_empty(&member->entries) || !list_empty(&member->in_changed))
        return;
    list_remove(&member->in_unattended);
    free(map_remove(&directory->members, map_key(member->incarnation, 0)));
}

static bool apply_member(struct oob *oob, uint64_t incarnation, const ProtobufCBinaryData *packed,
                         uint64_t revision)
{
    struct directory *directory = &oob->kvs->directory;
    struct member_record *member = member_for(oob, incarnation);
    if (!member)
        return false;
    record__member__free_unpacked(member->record, NULL);
    member->record = packed ? record__member__unpack(NULL, packed->len, packed->data) : NULL;
    member->revision = packed ? revision : 0;
    directory->absent_count -= !list_empty(&member->in_absent);
    list_remove(&member->in_absent);
    if (member->record && !member->record->server) {
        list_append(&directory->absent, &member->in_absent);
        directory->absent_count++;
    }
    list_append_once(&directory->changed_members, &member->in_changed);
    return member->record || !packed;
}

/* ---- Values ---- */

static struct topic *topic_for(struct oob *oob, const char *name)
{
    struct directory *directory = &oob->kvs->directory;
    struct topic *topic = directory_topic(directory, name);
    if (topic)
        return topic;
    topic = oob_allocate(oob, sizeof *topic + strlen(name) + 1);
    if (!topic)
        return NULL;
    topic->node.name = memcpy(topic->name, name, strlen(name) + 1);
    list_init(&topic->entries);
    list_init(&topic->in_changed);
    treap_insert(&directory->topics, &topic->node);
    return topic;
}

void directory_release_topic(struct directory *directory, struct topic *topic)
{
    if (topic->records || !list_empty(&topic->in_changed))
        return;
    treap_remove(&directory->topics, &topic->node);
    free(topic);
}

static bool is_later(const struct entry *one, const struct entry *other)
{
    return one->record.stamp != other->record.stamp ? one->record.stamp > other->record.stamp
                                                    : one->version > other->version;
}

static void link_entry(struct directory *directory, struct entry *entry, struct member_record *owner)
{
    struct topic *topic = entry->topic;
    topic->records++;
    list_init(&entry->in_topic);
    list_init(&entry->in_owner);
    if (entry->record.withdrawn) {
        list_append(&directory->tombstones, &entry->in_owner);
        directory->tombstone_count++;
        return;
    }
    directory->name_count += list_empty(&topic->entries);
    directory->kept_count += !owner;
    directory->bytes += directory_cost(topic->name, entry->record.data.len);
    struct list *before = topic->entries.previous;
    while (before != &topic->entries && is_later(CONTAINER_OF(before, struct entry, in_topic), entry))
        before = before->previous;
    list_insert_after(before, &entry->in_topic);
    if (owner)
        list_append(&owner->entries, &entry->in_owner);
}

static void remove_entry(struct directory *directory, struct entry *entry)
{
    struct topic *topic = entry->topic;
    topic->records--;
    list_remove(&entry->in_topic);
    list_remove(&entry->in_owner);
    if (entry->record.withdrawn) {
        directory->tombstone_count--;
    } else {
        directory->name_count -= list_empty(&topic->entries);
        directory->kept_count -= entry->owner == KEPT;
        directory->bytes -= directory_cost(topic->name, entry->record.data.len);
    }
    struct member_record *owner = directory_member(directory, entry->owner);
    if (owner && list_empty(&owner->entries))
        list_append_once(&directory->changed_members, &owner->in_changed);
    free(map_remove(&directory->entries, entry_key(topic, entry->owner)));
}

static void add_entry(struct oob *oob, struct topic *topic, uint64_t owner, const Record__Value *record,
                      uint64_t revision)
{
    struct directory *directory = &oob->kvs->directory;
    struct member_record *member = owner == KEPT ? NULL : member_for(oob, owner);
    struct entry *entry = owner == KEPT || member ? map_put_new(&directory->entries, entry_key(topic, owner),
                                                                sizeof *entry + record->data.len)
                                                  : NULL;
    if (!entry) {
        oob_out_of_memory(oob);
        return;
    }
    entry->record = *record;
    entry->record.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&record__value__descriptor);
    entry->record.data.data = entry->data;
    if (record->data.len)
        memcpy(entry->data, record->data.data, record->data.len);
    entry->version = revision << VERSION_INDEX_BITS | record->index;
    entry->owner = owner;
    entry->topic = topic;
    link_entry(directory, entry, member);
    nanos now = directory_now(oob);
    if (record->stamp > now)
        directory->clock_offset += record->stamp - now;
}

static bool is_sound(const Record__Value *record)
{
    return record && record->data.len <= OOB_VALUE_MAX && record->index >> VERSION_INDEX_BITS == 0 &&
           record->stamp > -NEVER / 2 && record->stamp < NEVER / 2;
}

static bool apply_value(struct oob *oob, const char *name, uint64_t owner, const ProtobufCBinaryData *packed,
                        uint64_t revision)
{
    struct directory *directory = &oob->kvs->directory;
    Record__Value *record = packed ? record__value__unpack(NULL, packed->len, packed->data) : NULL;
    struct topic *topic = !packed || is_sound(record) ? topic_for(oob, name) : NULL;
    if (topic) {
        struct entry *old = map_get(&directory->entries, entry_key(topic, owner));
        if (old && record && owner == KEPT && !old->record.withdrawn &&
            old->record.publisher != record->publisher)
            oob->kvs->hooks->replaced(oob, old);
        if (old)
            remove_entry(directory, old);
        if (record)
            add_entry(oob, topic, owner, record, revision);
        list_append_once(&directory->changed_topics, &topic->in_changed);
    }
    record__value__free_unpacked(record, NULL);
    return topic;
}

/* ---- The other records ---- */

static bool apply_server(struct directory *directory, uint64_t incarnation, const ProtobufCBinaryData *packed)
{
    record__server__free_unpacked(map_remove(&directory->servers, map_key(incarnation, 0)), NULL);
    directory->servers_changed = true;
    if (!packed)
        return true;
    Record__Server *record = record__server__unpack(NULL, packed->len, packed->data);
    if (record && map_put(&directory->servers, map_key(incarnation, 0), record))
        return true;
    record__server__free_unpacked(record, NULL);
    return false;
}

static bool apply_horizon(struct directory *directory, const ProtobufCBinaryData *packed, uint64_t revision)
{
    Record__Horizon *record = packed ? record__horizon__unpack(NULL, packed->len, packed->data) : NULL;
    if (!record)
        return false;
    directory->horizon.stamp = record->stamp;
    directory->horizon.members_dropped = record->members_dropped;
    directory->horizon_revision = revision;
    record__horizon__free_unpacked(record, NULL);
    return true;
}

/* A key makes sense if its parts give that same key again. */
static bool parse_key(const char *key, enum record_kind *kind, char name[OOB_VALUE_NAME_MAX + 1],
                      uint64_t *id)
{
    for (*kind = 0; *kind < COUNT_OF(folders); (*kind)++) {
        size_t length = strlen(folders[*kind]);
        if (strncmp(key, folders[*kind], length) != 0)
            continue;
        const char *rest = key + length;
        const char *sign = strrchr(rest, '#');
        text_copy(name, sign ? MIN((size_t)(sign - rest), OOB_VALUE_NAME_MAX) + 1 : 1, rest);
        *id = strtoull(sign ? sign + 1 : rest, NULL, 16);
        return (*kind == RECORD_VALUE) == (*name != '\0') && !strcmp(record_key(*kind, name, *id).text, key);
    }
    return false;
}

bool directory_apply(struct oob *oob, const char *key, const ProtobufCBinaryData *packed, uint64_t revision)
{
    enum record_kind kind;
    char name[OOB_VALUE_NAME_MAX + 1];
    uint64_t id;
    if (!parse_key(key, &kind, name, &id))
        return false;
    if (kind == RECORD_VALUE)
        return apply_value(oob, name, id, packed, revision);
    if (kind == RECORD_MEMBER)
        return id != KEPT && apply_member(oob, id, packed, revision);
    return kind == RECORD_SERVER ? apply_server(&oob->kvs->directory, id, packed)
                                 : apply_horizon(&oob->kvs->directory, packed, revision);
}

/* ---- The whole ---- */

static int compare_numbers(uint64_t one, uint64_t other)
{
    return (one > other) - (one < other);
}

static int compare_tombstones(const void *one, const void *other)
{
    return compare_numbers(CONTAINER_OF(*(struct list *const *)one, struct entry, in_owner)->version,
                           CONTAINER_OF(*(struct list *const *)other, struct entry, in_owner)->version);
}

static int compare_absent(const void *one, const void *other)
{
    return compare_numbers(
        CONTAINER_OF(*(struct list *const *)one, struct member_record, in_absent)->revision,
        CONTAINER_OF(*(struct list *const *)other, struct member_record, in_absent)->revision);
}

static void sort(struct oob *oob, struct list *list, size_t count, int (*compare)(const void *, const void *))
{
    struct list **nodes = count ? oob_allocate(oob, count * sizeof(struct list *)) : NULL;
    if (!nodes)
        return;
    for (size_t i = 0; i < count; i++)
        nodes[i] = list_take(list, 0);
    qsort(nodes, count, sizeof(struct list *), compare);
    for (size_t i = 0; i < count; i++)
        list_append(list, nodes[i]);
    free(nodes);
}

void directory_sort(struct oob *oob)
{
    struct directory *directory = &oob->kvs->directory;
    sort(oob, &directory->tombstones, directory->tombstone_count, compare_tombstones);
    sort(oob, &directory->absent, directory->absent_count, compare_absent);
}

void directory_init(struct directory *directory)
{
    *directory =
        (struct directory){.horizon = RECORD__HORIZON__INIT, .clock_offset = directory->clock_offset};
    directory->horizon.stamp = -NEVER;
    list_init(&directory->tombstones);
    list_init(&directory->absent);
    list_init(&directory->changed_topics);
    list_init(&directory->changed_members);
}

void directory_clear(struct directory *directory)
{
    map_free_with_values(&directory->entries);
    for (struct treap_node *node; (node = directory->topics.root);) {
        treap_remove(&directory->topics, node);
        free(CONTAINER_OF(node, struct topic, node));
    }
    size_t position = 0;
    for (struct member_record *member; (member = map_next(&directory->members, &position));) {
        list_remove(&member->in_unattended);
        record__member__free_unpacked(member->record, NULL);
    }
    map_free_with_values(&directory->members);
    position = 0;
    for (Record__Server *server; (server = map_next(&directory->servers, &position));)
        record__server__free_unpacked(server, NULL);
    map_free(&directory->servers);
    directory_init(directory);
}
