#include "oob/kvs/state.h"

#include <stdlib.h>

struct author *author_find(const struct oob *oob, uint64_t incarnation)
{
    return map_get(&oob->kvs->directory.authors.by_incarnation, map_key(incarnation, 0));
}

static struct author *author_new(struct oob *oob, uint64_t incarnation)
{
    struct authors *authors = &oob->kvs->directory.authors;
    struct author *author = malloc(sizeof *author);
    if (!author || !map_put(&authors->by_incarnation, map_key(incarnation, 0), author)) {
        free(author);
        oob_out_of_memory(oob);
        return NULL;
    }
    *author = (struct author){.incarnation = incarnation, .incomplete = authors->some_dropped};
    list_init(&author->in_absent);
    return author;
}

static void end_absence(struct authors *authors, struct author *author)
{
    authors->absent_count -= !list_empty(&author->in_absent);
    list_remove(&author->in_absent);
}

static void author_free(struct authors *authors, struct author *author)
{
    end_absence(authors, author);
    free(map_remove(&authors->by_incarnation, map_key(author->incarnation, 0)));
}

struct author *author_of(struct peer *peer)
{
    struct author *author = author_find(peer->oob, peer_incarnation(peer));
    if (!author)
        author = author_new(peer->oob, peer_incarnation(peer));
    if (!author)
        return NULL;
    end_absence(&peer->oob->kvs->directory.authors, author);
    author->peer = peer;
    return author;
}

/* Only the last refusal is remembered, so any change before it counts as refused: an error is the safer of
 * the two answers, and the author is owed one anyway. */
bool author_may_repeat(const struct author *author, const Wire__Entry *entry, Wire__EntryFate *fate)
{
    if (entry->stamp)
        *fate = WIRE__ENTRY_FATE__SUPERSEDED;
    else if (entry->number <= author->last_answered)
        *fate = entry->number <= author->last_refused ? author->refusal : WIRE__ENTRY_FATE__SUPERSEDED;
    else if (entry->repeated && author->incomplete)
        *fate = WIRE__ENTRY_FATE__TOO_OLD;
    else
        return false;
    return true;
}

/* Changes come in order, so none after one that is sent for the first time can have come earlier. */
void author_note_answer(struct author *author, const Wire__Entry *entry, Wire__EntryFate fate)
{
    author->incomplete = author->incomplete && entry->repeated;
    if (entry->number <= author->last_answered)
        return;
    author->last_answered = entry->number;
    if (fate == WIRE__ENTRY_FATE__APPLIED || fate == WIRE__ENTRY_FATE__SUPERSEDED)
        return;
    author->last_refused = entry->number;
    author->refusal = fate;
}

void authors_forget_peer(const struct peer *peer)
{
    struct authors *authors = &peer->oob->kvs->directory.authors;
    struct author *author = author_find(peer->oob, peer_incarnation(peer));
    if (!author || author->peer != peer)
        return;
    if (peer->verdict == RH_PEER_LEFT) {
        author_free(authors, author);
        return;
    }
    author->peer = NULL;
    list_append(&authors->absent, &author->in_absent);
    if (++authors->absent_count > AUTHORS_ABSENT_MAX) {
        author_free(authors, list_first(&authors->absent, struct author, in_absent));
        authors->some_dropped = true;
    }
}

void authors_init(struct authors *authors)
{
    list_init(&authors->absent);
}

void authors_free(struct authors *authors)
{
    size_t position = 0;
    for (struct author *author; (author = map_next(&authors->by_incarnation, &position));)
        free(author);
    map_free(&authors->by_incarnation);
}
