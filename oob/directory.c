#include "oob/state.h"

#include <stdlib.h>
#include <string.h>

enum { BYTES_MAX = 256 * 1024 * 1024 };

/* All entries under one name. */
struct topic {
    struct list entries; /* oldest first; never empty */
    char name[];
};

struct entry {
    Wire__Value value;
    struct topic *topic;
    struct list in_topic;
    const struct peer *owner; /* NULL if it is kept */
    struct list in_owner;
    uint8_t data[];
};

/* The hash only has to tell apart names that holders of the key choose. */
static struct map_key key_of(const char *name)
{
    return map_key(bytes_hash(name, strlen(name)), strlen(name));
}

static size_t cost_of(size_t length)
{
    return sizeof(struct topic) + OOB_VALUE_NAME_MAX + sizeof(struct entry) + length;
}

const Wire__Value *directory_find(const struct oob *oob, const char *name)
{
    struct topic *topic = map_get(&oob->directory.topics, key_of(name));
    return topic ? &list_last(&topic->entries, struct entry, in_topic)->value : NULL;
}

static struct topic *topic_for(struct oob *oob, const char *name)
{
    struct topic *topic = map_get(&oob->directory.topics, key_of(name));
    if (topic)
        return topic;
    topic = malloc(sizeof *topic + strlen(name) + 1);
    if (!topic || !map_put(&oob->directory.topics, key_of(name), topic)) {
        free(topic);
        oob_out_of_memory(oob);
        return NULL;
    }
    list_init(&topic->entries);
    memcpy(topic->name, name, strlen(name) + 1);
    return topic;
}

static void add_entry(struct peer *owner, struct topic *topic, const Wire__Entry *wire)
{
    struct oob *oob = owner->oob;
    if (oob->directory.bytes + cost_of(wire->data.len) > BYTES_MAX) {
        rh_error why;
        error_set(&why, RH_LIMIT, "dropped a value from %s: a server holds at most %d MiB",
                  peer_name(owner).text, BYTES_MAX >> 20);
        callers_complain(oob, &why);
        return;
    }
    struct entry *entry = oob_allocate(oob, sizeof *entry + wire->data.len);
    if (!entry)
        return;
    if (wire->data.len)
        memcpy(entry->data, wire->data.data, wire->data.len);
    entry->value.version = ++oob->values.last_version;
    entry->value.data = (ProtobufCBinaryData){wire->data.len, entry->data};
    entry->topic = topic;
    entry->owner = wire->kept ? NULL : owner;
    list_append(&topic->entries, &entry->in_topic);
    list_init(&entry->in_owner);
    if (!wire->kept)
        list_append(&owner->entries, &entry->in_owner);
    oob->directory.bytes += cost_of(wire->data.len);
}

static void entry_free(struct oob *oob, struct entry *entry)
{
    oob->directory.bytes -= cost_of(entry->value.data.len);
    list_remove(&entry->in_topic);
    list_remove(&entry->in_owner);
    free(entry);
}

static void topic_changed(struct oob *oob, struct topic *topic)
{
    struct entry *latest = list_last(&topic->entries, struct entry, in_topic);
    values_announce(oob, topic->name, true, latest ? &latest->value : NULL);
    if (!latest)
        free(map_remove(&oob->directory.topics, key_of(topic->name)));
}

void directory_take_entry(struct peer *owner, const Wire__Entry *wire)
{
    struct oob *oob = owner->oob;
    if (owner->letters_ended || strlen(wire->name) > OOB_VALUE_NAME_MAX || wire->data.len > OOB_VALUE_MAX)
        return;
    struct topic *topic = topic_for(oob, wire->name);
    if (!topic)
        return;
    list_for_each (entry, &topic->entries, struct entry, in_topic)
        if (entry->owner == (wire->kept ? NULL : owner))
            entry_free(oob, entry);
    if (!wire->withdrawn)
        add_entry(owner, topic, wire);
    topic_changed(oob, topic);
}

void directory_forget_peer(struct peer *peer)
{
    list_for_each (entry, &peer->entries, struct entry, in_owner) {
        struct topic *topic = entry->topic;
        entry_free(peer->oob, entry);
        topic_changed(peer->oob, topic);
    }
}

void directory_free(struct oob *oob)
{
    size_t position = 0;
    for (struct topic *topic; (topic = map_next(&oob->directory.topics, &position));) {
        list_for_each (entry, &topic->entries, struct entry, in_topic)
            entry_free(oob, entry);
        free(topic);
    }
    map_free(&oob->directory.topics);
}
