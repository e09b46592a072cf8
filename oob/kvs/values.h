/* values.c stores published values: this process's own, and the other ranks' as of the last fence. lookup.c
 * requests a value that no fence has brought from its owner. */
#pragma once

#include "oob/peer/peer.h"

struct change;

/* Lookups that are open with one other process. */
struct queries {
    struct list all;
    size_t count;
    size_t cached; /* those of them that belong to lookup_cache.h */
    bool deferred; /* some of these watchers may have a reply that found no room */
};

struct values {
    struct map by_name;
    uint64_t last_version;
    size_t own_bytes;
    struct list dirty;  /* own, and changed since this rank last entered a fence */
    struct list unsent; /* these two are for the fence in progress, from this rank and those below it */
    struct list sent;

    struct map lookups;  /* this process's, by request id */
    struct map watchers; /* lists of other processes', by a hash of the name */
    size_t watcher_count;
};

/* How many lookups the control plane may have open for itself, to learn of peers that have started again. */
enum { SUCCESSOR_WATCHES_MAX = 1024 };

/* Who gets the answer to a lookup. */
struct lookup_callback {
    void (*found)(void *user, uint64_t request_id, struct oob_value value, const rh_error *why);
    void *user;
    bool is_cached; /* or the control plane's own; the limit on watches leaves both out */
};

void values_free(struct oob *oob);

/* NULL if none is known, or it was withdrawn. */
const Wire__Value *values_find(const struct oob *oob, rh_peer owner, const char *name);

/* The latest change to one of this process's values, or NULL. */
struct change *values_change(const struct oob *oob, const char *name);

/* It will not be sent again. If it is a withdrawal, this may free it. */
void values_retire_change(struct oob *oob, struct change *change);

/* For a conditional change, which alters this process's values only once it has succeeded. The first checks
 * it, numbers it and sets room aside. The second gives that back, and with `succeeded` makes the change. */
rh_status values_propose(struct oob *oob, Wire__Value *wire, rh_error *why);
void values_conclude(struct oob *oob, const Wire__Value *wire, bool succeeded);

/* ---- For fences ---- */

void values_offer_own(struct oob *oob);
void values_store(struct oob *oob, Wire__Value *const *values, size_t count, bool pass_on);

/* The caller frees the array, but not the values. They count as sent until values_unsend(). */
Wire__Value **values_take_unsent(struct oob *oob, size_t *count);
void values_unsend(struct oob *oob);
void values_end_fence(struct oob *oob);

/* ---- Lookups ---- */

/* Its owner has said that a value is no longer what a fence brought before this version. */
void values_invalidate_older(struct oob *oob, rh_peer owner, const char *name, uint64_t version);

/* Like oob_lookup(), but it always asks. */
void lookup_start(struct oob *oob, struct lookup_callback callback, uint64_t request_id, rh_peer owner,
                  const char *name, uint64_t seen);

bool lookup_is_open(const struct oob *oob, uint64_t request_id);

/* Gives the answer of an open lookup to another. */
void lookup_divert(struct oob *oob, uint64_t request_id, struct lookup_callback callback);

/* Lookups at the server outlast the session with it. */
void lookups_resend_to_server(struct oob *oob);
void lookups_fail(struct oob *oob, struct queries *lookups, const rh_error *why);
void lookups_free(struct oob *oob, struct queries *lookups);

/* Tells those who wait for one of this process's values, or for one that it holds as their server. */
void watchers_notify(struct oob *oob, const char *name, bool as_server);

/* There may be room for more routed messages to this peer. */
void watchers_send_deferred(struct peer *peer);

void lookup_take_get(struct peer *peer, const Wire__Get *get);
void lookup_take_reply(struct peer *peer, const Wire__GetReply *reply);
void lookup_take_cancel(struct peer *peer, uint64_t request_id);

/* Fails the lookups of its values, and drops its own. */
void values_forget_peer(struct peer *peer, const rh_error *why);

void values_init_peer(struct peer *peer);

/* Drops both without a word. */
void values_free_peer(struct peer *peer);
