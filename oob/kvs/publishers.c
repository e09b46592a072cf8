#include "oob/kvs/state.h"

#include <stdlib.h>

struct publisher *publisher_find(const struct oob *oob, uint64_t incarnation)
{
    return map_get(&oob->kvs->name_server.publishers.by_incarnation, map_key(incarnation, 0));
}

static struct publisher *publisher_new(struct oob *oob, uint64_t incarnation)
{
    struct publishers *publishers = &oob->kvs->name_server.publishers;
    struct publisher *publisher =
        map_put_new(&publishers->by_incarnation, map_key(incarnation, 0), sizeof *publisher);
    if (!publisher) {
        oob_out_of_memory(oob);
        return NULL;
    }
    *publisher = (struct publisher){.incarnation = incarnation, .incomplete = publishers->some_dropped};
    list_init(&publisher->in_absent);
    return publisher;
}

static void end_absence(struct publishers *publishers, struct publisher *publisher)
{
    publishers->absent_count -= !list_empty(&publisher->in_absent);
    list_remove(&publisher->in_absent);
}

static void publisher_free(struct publishers *publishers, struct publisher *publisher)
{
    end_absence(publishers, publisher);
    free(map_remove(&publishers->by_incarnation, map_key(publisher->incarnation, 0)));
}

struct publisher *publisher_of(struct peer *peer)
{
    struct publisher *publisher = publisher_find(peer->oob, peer_incarnation(peer));
    if (!publisher)
        publisher = publisher_new(peer->oob, peer_incarnation(peer));
    if (!publisher)
        return NULL;
    end_absence(&peer->oob->kvs->name_server.publishers, publisher);
    publisher->peer = peer;
    return publisher;
}

/* Only the last refusal is remembered, so any change before it counts as refused: an error is the safer of
 * the two answers, and the publisher is owed one anyway. */
bool publisher_may_repeat(const struct publisher *publisher, const Wire__Entry *entry,
                          Wire__EntryStatus *status)
{
    if (entry->stamp)
        *status = WIRE__ENTRY_STATUS__SUPERSEDED;
    else if (entry->number <= publisher->last_answered)
        *status =
            entry->number <= publisher->last_refused ? publisher->refusal : WIRE__ENTRY_STATUS__SUPERSEDED;
    else if (entry->repeated && publisher->incomplete)
        *status = WIRE__ENTRY_STATUS__TOO_OLD;
    else
        return false;
    return true;
}

/* Changes come in order, so none after one that is sent for the first time can have come earlier. */
void publisher_note_answer(struct publisher *publisher, const Wire__Entry *entry, Wire__EntryStatus status)
{
    publisher->incomplete = publisher->incomplete && entry->repeated;
    if (entry->number <= publisher->last_answered)
        return;
    publisher->last_answered = entry->number;
    if (status == WIRE__ENTRY_STATUS__APPLIED || status == WIRE__ENTRY_STATUS__SUPERSEDED)
        return;
    publisher->last_refused = entry->number;
    publisher->refusal = status;
}

void publishers_forget_peer(const struct peer *peer)
{
    struct publishers *publishers = &peer->oob->kvs->name_server.publishers;
    struct publisher *publisher = publisher_find(peer->oob, peer_incarnation(peer));
    if (!publisher || publisher->peer != peer)
        return;
    if (peer->final_status == RH_PEER_LEFT) {
        publisher_free(publishers, publisher);
        return;
    }
    publisher->peer = NULL;
    list_append(&publishers->absent, &publisher->in_absent);
    if (++publishers->absent_count > PUBLISHERS_ABSENT_MAX) {
        publisher_free(publishers, list_first(&publishers->absent, struct publisher, in_absent));
        publishers->some_dropped = true;
    }
}
