#include "oob/kvs/state.h"

#include <stdlib.h>
#include <string.h>

/* The server may be asked so many about its own values, and as many about those that it holds. */
enum { LOOKUPS_MAX = 4096, INTERESTS_MAX = 2 * LOOKUPS_MAX + RETRIES_MAX };

/* Cancelled lookups count towards neither of those, so what they leave on its way has bounds of its own. */
enum { UNREAD_MAX = 256 * 1024, TOLD_BYTES_MAX = 1024 * 1024 };

/* A question about a value. The asker keeps one in peer->kvs->lookups, or in server.lookups if it is for
 * whichever process is the server. The one that was asked keeps one in peer->kvs->interests, until it has
 * news. */
struct question {
    struct list node;
    struct questions *among;
    struct peer *peer; /* the other side; NULL in server.lookups */
    uint64_t ticket;
    uint64_t seen;
    bool for_server;
    union {
        struct finder finder; /* the asker's */
        struct list in_all;   /* among values.interests */
    };
    char name[];
};

static struct question *question_new(struct oob *oob, struct questions *among, const Wire__Ask *ask)
{
    struct question *question = oob_allocate(oob, sizeof *question + strlen(ask->name) + 1);
    if (!question)
        return NULL;
    *question = (struct question){
        .among = among, .ticket = ask->ticket, .seen = ask->seen, .for_server = ask->for_server};
    memcpy(question->name, ask->name, strlen(ask->name) + 1);
    list_append(&among->all, &question->node);
    among->count++;
    return question;
}

static void question_free(struct question *question)
{
    list_remove(&question->node);
    question->among->count--;
    free(question);
}

/* ---- The asker ---- */

static void lookup_free(struct oob *oob, struct question *lookup)
{
    map_remove(&oob->kvs->values.lookups, map_key(lookup->ticket, 0));
    lookup->among->retries -= lookup->finder.is_retry;
    question_free(lookup);
}

static struct question *lookup_find(const struct oob *oob, uint64_t ticket)
{
    return map_get(&oob->kvs->values.lookups, map_key(ticket, 0));
}

static void set_finder(struct question *lookup, struct finder finder)
{
    lookup->among->retries -= lookup->finder.is_retry;
    lookup->among->retries += finder.is_retry;
    lookup->finder = finder;
}

bool values_is_asking(const struct oob *oob, uint64_t ticket)
{
    return lookup_find(oob, ticket);
}

void values_divert(struct oob *oob, uint64_t ticket, struct finder finder)
{
    set_finder(lookup_find(oob, ticket), finder);
}

static struct peer *asked_of(const struct oob *oob, const struct question *lookup)
{
    return lookup->for_server ? oob->kvs->server : lookup->peer;
}

static void answer(struct finder finder, uint64_t ticket, ProtobufCBinaryData data, uint64_t version)
{
    struct oob_value value = {data.len ? (void *)data.data : "", data.len, version};
    finder.found(finder.user, ticket, value, &(rh_error){RH_OK, ""});
}

static void fail(struct oob *oob, struct question *lookup, const rh_error *why)
{
    struct finder finder = lookup->finder;
    uint64_t ticket = lookup->ticket;
    lookup_free(oob, lookup);
    finder.found(finder.user, ticket, (struct oob_value){0}, why);
}

static void send_question(struct oob *oob, const struct question *lookup)
{
    Wire__Ask ask = WIRE__ASK__INIT;
    ask.ticket = lookup->ticket;
    ask.name = (char *)lookup->name;
    ask.seen = lookup->seen;
    ask.for_server = lookup->for_server;
    if (asked_of(oob, lookup))
        flows_send(asked_of(oob, lookup), LETTER(ASK, .ask = &ask));
}

/* NULL with a diagnosis if there is nobody to ask. */
static struct questions *lookups_of(struct oob *oob, rh_peer owner, const char *name, rh_error *why)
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

void values_ask(struct oob *oob, struct finder finder, uint64_t ticket, rh_peer owner, const char *name,
                uint64_t seen)
{
    Wire__Ask ask = {
        .ticket = ticket, .name = (char *)name, .seen = seen, .for_server = owner == RH_ANY_PEER};
    rh_error why;
    struct questions *lookups = lookups_of(oob, owner, name, &why);
    if (lookups && !finder.is_retry && lookups->count - lookups->retries == LOOKUPS_MAX) {
        error_set(&why, RH_LIMIT, "%s: cannot watch \"%s\": %d watches are open with %s already", oob->label,
                  name, LOOKUPS_MAX, owner == RH_ANY_PEER ? "the server" : peer_label(oob, owner).text);
        lookups = NULL;
    }
    const struct peer *asked = ask.for_server ? oob->kvs->server : peer_find(oob, owner);
    if (lookups && asked && asked->routing->flows[LANE_OWN].questions >= UNREAD_MAX) {
        error_set(&why, RH_LIMIT,
                  "%s: cannot ask for \"%s\": %s has yet to read %d earlier questions and cancellations",
                  oob->label, name, peer_name(asked).text, UNREAD_MAX);
        lookups = NULL;
    }
    struct question *lookup = lookups ? question_new(oob, lookups, &ask) : NULL;
    if (!lookup) {
        finder.found(finder.user, ticket, (struct oob_value){0}, lookups ? oob->failure : &why);
        return;
    }
    lookup->peer = peer_find(oob, owner);
    set_finder(lookup, finder);
    if (map_put(&oob->kvs->values.lookups, map_key(ticket, 0), lookup)) {
        send_question(oob, lookup);
        return;
    }
    error_no_memory(&why);
    fail(oob, lookup, &why);
}

/* What a fence has brought may be older than what the asker has seen. */
void oob_lookup(struct oob *oob, uint64_t ticket, rh_peer owner, const char *name, uint64_t seen)
{
    struct finder runtime = {.found = oob->callbacks.found, .user = oob->callbacks.user};
    const Wire__Value *known = seen ? NULL : values_find(oob, owner, name);
    if (known)
        answer(runtime, ticket, known->data, known->version);
    else
        values_ask(oob, runtime, ticket, owner, name, seen);
}

void oob_lookup_cancel(struct oob *oob, uint64_t ticket)
{
    struct question *lookup = lookup_find(oob, ticket);
    if (!lookup)
        return;
    if (asked_of(oob, lookup))
        flows_send(asked_of(oob, lookup), LETTER(FORGET, .forget = ticket));
    lookup_free(oob, lookup);
}

/* Nothing that was learned earlier may be given after this answer. */
static void forget_older(struct oob *oob, const struct question *lookup, uint64_t version)
{
    rh_peer owner = lookup->for_server ? RH_ANY_PEER : lookup->peer->number;
    if (!lookup->for_server)
        values_forget_older(oob, owner, lookup->name, version ? version : lookup->seen + 1);
    if (lookup->finder.is_retry)
        return;
    if (lookup->seen)
        retries_doubt(oob, owner, lookup->name, version);
    else
        retries_drop(oob, owner, lookup->name);
}

void values_take_tell(struct peer *peer, const Wire__Tell *tell)
{
    struct oob *oob = peer->oob;
    struct question *lookup = lookup_find(oob, tell->ticket);
    if (!lookup || asked_of(oob, lookup) != peer)
        return;
    forget_older(oob, lookup, tell->version);
    if (tell->version) {
        struct finder finder = lookup->finder;
        lookup_free(oob, lookup);
        answer(finder, tell->ticket, tell->data, tell->version);
        return;
    }
    rh_error why;
    error_set(&why, RH_NOT_FOUND, "%s has no value \"%s\"", peer_name(peer).text, lookup->name);
    fail(oob, lookup, &why);
}

void values_ask_server_again(struct oob *oob)
{
    list_for_each (lookup, &oob->kvs->server_lookups.all, struct question, node)
        send_question(oob, lookup);
}

void values_fail_server_lookups(struct oob *oob, const rh_error *why)
{
    list_for_each (lookup, &oob->kvs->server_lookups.all, struct question, node)
        fail(oob, lookup, why);
}

void values_free_server_lookups(struct oob *oob)
{
    list_for_each (lookup, &oob->kvs->server_lookups.all, struct question, node)
        lookup_free(oob, lookup);
}

/* ---- The one that is asked ---- */

static void interest_free(struct question *interest)
{
    list_remove(&interest->in_all);
    question_free(interest);
}

static bool has_room(const struct peer *peer)
{
    const struct flow *flow = &peer->routing->flows[LANE_OWN];
    return flow->queued - flow->acknowledged < TOLD_BYTES_MAX;
}

static const Wire__Value *value_asked_for(const struct oob *oob, const char *name, bool for_server)
{
    return for_server ? directory_find(oob, name) : values_find(oob, oob->rank, name);
}

/* `value` is NULL if there is none. False if that is no news to the asker, or has to wait. */
static bool tell(struct peer *peer, uint64_t ticket, uint64_t seen, const Wire__Value *value)
{
    if (!has_room(peer)) {
        peer->kvs->interests.deferred = true;
        return false;
    }
    Wire__Tell told = WIRE__TELL__INIT;
    told.ticket = ticket;
    if (value) {
        told.data = value->data;
        told.version = value->version;
    }
    if (told.version != seen)
        flows_send(peer, LETTER(TELL, .tell = &told));
    return told.version != seen;
}

void values_take_ask(struct peer *peer, const Wire__Ask *ask)
{
    struct oob *oob = peer->oob;
    if (peer->kvs->interests.count == INTERESTS_MAX || strlen(ask->name) > OOB_VALUE_NAME_MAX) {
        rh_error why;
        error_set(&why, RH_PROTOCOL, "%s: %s breaks the limits on watches", oob->label, peer_name(peer).text);
        peer_end(peer, &why);
        return;
    }
    const Wire__Value *value = value_asked_for(oob, ask->name, ask->for_server);
    struct question *interest =
        tell(peer, ask->ticket, ask->seen, value) ? NULL : question_new(oob, &peer->kvs->interests, ask);
    if (!interest)
        return;
    interest->peer = peer;
    list_append(&oob->kvs->values.interests, &interest->in_all);
}

void values_tell_deferred(struct peer *peer)
{
    if (!peer->kvs->interests.deferred || !has_room(peer))
        return;
    peer->kvs->interests.deferred = false;
    list_for_each (interest, &peer->kvs->interests.all, struct question, node) {
        if (tell(peer, interest->ticket, interest->seen,
                 value_asked_for(peer->oob, interest->name, interest->for_server)))
            interest_free(interest);
        else if (peer->kvs->interests.deferred)
            return;
    }
}

void values_take_forget(struct peer *peer, uint64_t ticket)
{
    list_for_each (interest, &peer->kvs->interests.all, struct question, node)
        if (interest->ticket == ticket)
            interest_free(interest);
}

void values_announce(struct oob *oob, const char *name, bool as_server, const Wire__Value *value)
{
    list_for_each (interest, &oob->kvs->values.interests, struct question, in_all)
        if (interest->for_server == as_server && !strcmp(interest->name, name) &&
            tell(interest->peer, interest->ticket, interest->seen, value))
            interest_free(interest);
}

static void interests_free(struct peer *peer)
{
    list_for_each (interest, &peer->kvs->interests.all, struct question, node)
        interest_free(interest);
}

void values_init_peer(struct peer *peer)
{
    list_init(&peer->kvs->lookups.all);
    list_init(&peer->kvs->interests.all);
    list_init(&peer->kvs->entries);
}

void values_free_peer(struct peer *peer)
{
    list_for_each (lookup, &peer->kvs->lookups.all, struct question, node)
        lookup_free(peer->oob, lookup);
    interests_free(peer);
}

void values_forget_peer(struct peer *peer, const rh_error *why)
{
    list_for_each (lookup, &peer->kvs->lookups.all, struct question, node)
        fail(peer->oob, lookup, why);
    interests_free(peer);
}
