#include "oob/state.h"

#include <stdlib.h>
#include <string.h>

/* A question to an owner. The asker keeps one in peer->lookups, and the owner one in peer->interests. */
struct question {
    struct list node;
    struct peer *peer; /* the other side */
    uint64_t ticket;
    bool standing;
    char name[];
};

static struct question *question_new(struct peer *peer, struct list *list, const Wire__Ask *ask)
{
    struct question *question = oob_allocate(peer->oob, sizeof *question + strlen(ask->name) + 1);
    if (!question)
        return NULL;
    *question = (struct question){.peer = peer, .ticket = ask->ticket, .standing = ask->standing};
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

static void answer(struct oob *oob, uint64_t ticket, ProtobufCBinaryData data)
{
    oob->callbacks.found(oob->callbacks.user, ticket, data.len ? (void *)data.data : "", data.len,
                         &(rh_error){RH_OK, ""});
}

static void ask_owner(struct oob *oob, uint64_t ticket, rh_peer owner, const char *name, bool standing)
{
    Wire__Ask ask = WIRE__ASK__INIT;
    ask.ticket = ticket;
    ask.name = (char *)name;
    ask.standing = standing;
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
    oob->callbacks.found(oob->callbacks.user, ticket, NULL, 0, &why);
}

void oob_lookup(struct oob *oob, uint64_t ticket, rh_peer owner, const char *name)
{
    const Wire__Value *known = values_find(oob, owner, name);
    if (known)
        answer(oob, ticket, known->data);
    else
        ask_owner(oob, ticket, owner, name, false);
}

void oob_watch(struct oob *oob, uint64_t ticket, rh_peer owner, const char *name)
{
    ask_owner(oob, ticket, owner, name, true);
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
    if (tell->withdrawn) {
        rh_error why;
        error_set(&why, RH_NOT_FOUND, "%s has withdrawn \"%s\"", peer_name(peer).text, lookup->name);
        oob->callbacks.found(oob->callbacks.user, tell->ticket, NULL, 0, &why);
    } else {
        answer(oob, tell->ticket, tell->data);
    }
    if (!lookup->standing)
        lookup_free(lookup);
}

/* ---- The owner ---- */

static void tell(struct peer *peer, uint64_t ticket, const Wire__Value *value)
{
    Wire__Tell told = WIRE__TELL__INIT;
    told.ticket = ticket;
    told.data = value->data;
    told.withdrawn = value->withdrawn;
    flows_send(peer, LETTER(TELL, .tell = &told));
}

void values_take_ask(struct peer *peer, const Wire__Ask *ask)
{
    const Wire__Value *value = values_find(peer->oob, peer->oob->rank, ask->name);
    if (value)
        tell(peer, ask->ticket, value);
    if (!value || ask->standing)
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
    list_for_each (peer, &oob->peers.all, struct peer, node) {
        list_for_each (interest, &peer->interests, struct question, node) {
            if (strcmp(interest->name, value->name) != 0 || (value->withdrawn && !interest->standing))
                continue;
            tell(peer, interest->ticket, value);
            if (!interest->standing)
                question_free(interest);
        }
    }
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
        oob->callbacks.found(oob->callbacks.user, lookup->ticket, NULL, 0, why);
    values_free_peer(peer);
}
