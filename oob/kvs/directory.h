/* The directory is a server's copy of the records in its store (proto/directory.proto). It changes only when
 * the store reports a record, so servers that share a store hold the same directory. oob/server/ decides what
 * is written. */
#pragma once

#include "base/containers/treap.h"
#include "oob/peer/peer.h"
#include "proto/directory.pb-c.h"

/* A version is the revision of a transaction, followed by so many bits for the value's place in it. */
enum { VERSION_INDEX_BITS = 10 };

/* The owner of what belongs to no member. No incarnation is 0. */
enum { KEPT = 0 };

enum record_kind { RECORD_VALUE, RECORD_MEMBER, RECORD_SERVER, RECORD_HORIZON };

/* Such as "value/colour#0" or "member/6d1c9e0b27f4a353". */
struct record_key {
    char text[OOB_VALUE_NAME_MAX + 32];
};

struct record_key record_key(enum record_kind kind, const char *name, uint64_t id);

/* How the keys of all values with this name begin. */
struct record_key record_key_prefix(const char *name);

/* All values under one name. */
struct topic {
    struct treap_node node;
    struct list entries; /* by stamp, without tombstones; the last counts */
    struct list in_changed;
    uint64_t announced; /* the version that watchers were last told of */
    size_t records;
    char name[];
};

struct entry {
    Record__Value record;
    uint64_t version;
    uint64_t owner;
    struct topic *topic;
    struct list in_topic;
    struct list in_owner; /* or in the tombstones */
    uint8_t data[];
};

struct member_record {
    uint64_t incarnation;
    uint64_t revision;
    Record__Member *record; /* NULL while only its entries are known */
    struct list entries;
    struct list in_absent;
    struct list in_changed;

    /* These two belong to server/members.c. */
    struct list in_unattended;
    nanos expires;
};

struct directory {
    struct treap topics;
    struct map entries; /* by topic and owner */
    struct map members; /* by incarnation, as are the servers */
    struct map servers;
    struct list tombstones; /* oldest first, as are the absent members */
    struct list absent;
    Record__Horizon horizon;
    uint64_t horizon_revision;
    uint64_t revision;
    nanos clock_offset;

    size_t name_count;
    size_t kept_count;
    size_t tombstone_count;
    size_t absent_count;
    size_t bytes;

    /* The server takes these off as it acts on them. */
    struct list changed_topics;
    struct list changed_members;
    bool servers_changed;
};

void directory_init(struct directory *directory);
void directory_clear(struct directory *directory);

/* Takes a record from the store, or with NULL its removal. False if it makes no sense. */
bool directory_apply(struct oob *oob, const char *key, const ProtobufCBinaryData *packed, uint64_t revision);

/* Puts the lists in order, after records have come in the order of their keys. */
void directory_sort(struct oob *oob);

/* These free what has no record any more, and is in no list of changes. */
void directory_release_topic(struct directory *directory, struct topic *topic);
void directory_release_member(struct directory *directory, struct member_record *member);

/* Each of these may give NULL. */
struct topic *directory_topic(const struct directory *directory, const char *name);
struct entry *directory_entry(const struct directory *directory, const char *name, uint64_t owner);
struct member_record *directory_member(const struct directory *directory, uint64_t incarnation);
const Record__Server *directory_server(const struct directory *directory, uint64_t incarnation);

/* The entry that counts, and the one that reserves the name for a process. They pass NULL through. */
struct entry *topic_latest(const struct topic *topic);
struct entry *topic_registration(const struct topic *topic);

/* The clock of the stamps. It never runs behind a stamp that another server has made. */
nanos directory_now(const struct oob *oob);

/* What a value takes of serve.capacity. */
size_t directory_cost(const char *name, size_t length);

static inline uint64_t entry_revision(const struct entry *entry)
{
    return entry ? entry->version >> VERSION_INDEX_BITS : 0;
}
