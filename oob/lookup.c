#include "oob/state.h"

#include <stdlib.h>
#include <string.h>

/* A question to an owner. The asker keeps one in peer->lookups, and the owner one in peer->interests. */
struct question {
    struct list node;
    struct peer *peer; /* the other side */
    uint64_t ticket;
    uint64_t seen;
    char name[];
};

static struct question *question_new(struct peer *peer, struct list *list, const Wire__Ask *ask)
{
    struct question *question = oob_allocate(peer->oob, sizeof *question + strlen(ask->name) + 1);
    if (!question)
        return NULL;
    *question = (struct question){.peer = peer, .ticket = ask->ticket, .seen = ask->seen};
    memcpy(question->name, ask->name, strlen(ask->name) + 1);
    list_append(list, &question->node);
    return question;
}

static void question_free(struct question *question)
{
    list_remove(&question->node);
    free(question);
}

/* ---- The asker ---- */

static void lookup_free(struct question *lookup)
{
    map_remove(&lookup->peer->oob->values.lookups, map_key(lookup->ticket, 0));
    question_free(lookup);
}

static void answer(struct oob *oob, uint64_t ticket, ProtobufCBinaryData data, uint64_t version)
{
    struct oob_value value = {data.len ? (void *)data.data : "", data.len, version};
    oob->callbacks.found(oob->callbacks.user, ticket, value, &(rh_error){RH_OK, ""});
}

static void disappoint(struct oob *oob, uint64_t ticket, const rh_error *why)
{
    oob->callbacks.found(oob->callbacks.user, ticket, (struct oob_value){0}, why);
}

static void ask_owner(struct oob *oob, uint64_t ticket, rh_peer owner, const char *name, uint64_t seen)
{
    Wire__Ask ask = WIRE__ASK__INIT;
    ask.ticket = ticket;
    ask.name = (char *)name;
    ask.seen = seen;
    rh_error why;
    struct peer *peer = peer_for_use(oob, owner, &why);
    struct question *lookup = peer ? question_new(peer, &peer->lookups, &ask) : NULL;
    if (lookup && map_put(&oob->values.lookups, map_key(ticket, 0), lookup)) {
        flows_send(peer, LETTER(ASK, .ask = &ask));
        return;
    }
    if (lookup)
        question_free(lookup);
    if (peer)
        error_no_memory(&why);
    disappoint(oob, ticket, &why);
}

/* What a fence has brought may be older than what the asker has seen. */
void oob_lookup(struct oob *oob, uint64_t ticket, rh_peer owner, const char *name, uint64_t seen)
{
    const Wire__Value *known = seen ? NULL : values_find(oob, owner, name);
    if (known)
        answer(oob, ticket, known->data, known->version);
    else
        ask_owner(oob, ticket, owner, name, seen);
}

void oob_lookup_cancel(struct oob *oob, uint64_t ticket)
{
    struct question *lookup = map_get(&oob->values.lookups, map_key(ticket, 0));
    if (!lookup)
        return;
    flows_send(lookup->peer, LETTER(FORGET, .forget = ticket));
    lookup_free(lookup);
}

void values_take_tell(struct peer *peer, const Wire__Tell *tell)
{
    struct oob *oob = peer->oob;
    struct question *lookup = map_get(&oob->values.lookups, map_key(tell->ticket, 0));
    if (!lookup || lookup->peer != peer)
        return;
    if (tell->version) {
        values_forget_older(oob, peer->number, lookup->name, tell->version);
        answer(oob, tell->ticket, tell->data, tell->version);
    } else {
        rh_error why;
        error_set(&why, RH_NOT_FOUND, "%s has no value \"%s\"", peer_name(peer).text, lookup->name);
        values_forget_older(oob, peer->number, lookup->name, lookup->seen + 1);
        disappoint(oob, tell->ticket, &why);
    }
    lookup_free(lookup);
}

/* ---- The owner ---- */

/* `value` is NULL if there is none. False if that is no news to the asker. */
static bool tell(struct peer *peer, uint64_t ticket, uint64_t seen, const Wire__Value *value)
{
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
    const Wire__Value *value = values_find(peer->oob, peer->oob->rank, ask->name);
    if (!tell(peer, ask->ticket, ask->seen, value))
        question_new(peer, &peer->interests, ask);
}

void values_take_forget(struct peer *peer, uint64_t ticket)
{
    list_for_each (interest, &peer->interests, struct question, node)
        if (interest->ticket == ticket)
            question_free(interest);
}

void values_announce(struct oob *oob, const Wire__Value *value)
{
    list_for_each (peer, &oob->peers.all, struct peer, node)
        list_for_each (interest, &peer->interests, struct question, node)
            if (!strcmp(interest->name, value->name) &&
                tell(peer, interest->ticket, interest->seen, value->withdrawn ? NULL : value))
                question_free(interest);
}

void values_free_peer(struct peer *peer)
{
    list_for_each (lookup, &peer->lookups, struct question, node)
        lookup_free(lookup);
    list_for_each (interest, &peer->interests, struct question, node)
        question_free(interest);
}

void values_forget_peer(struct peer *peer, const rh_error *why)
{
    struct oob *oob = peer->oob;
    list_for_each (lookup, &peer->lookups, struct question, node)
        disappoint(oob, lookup->ticket, why);
    values_free_peer(peer);
}
