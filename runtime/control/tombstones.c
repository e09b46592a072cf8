#include "runtime/control/tombstones.h"

#include "dataplane/endpoint_table.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

/* Trying more than one for each that is added works off those that had to wait. */
enum { REMEMBERED = 64, TRIES = 4 };

struct departure {
    struct list node;
    rh_peer peer;
};

static void forget_oldest(rh_context *rh)
{
    struct departures *departures = &rh->departures;
    struct departure *oldest = list_pop(&departures->oldest_first, struct departure, node);
    if (mailbox_holds(rh, oldest->peer) || !membership_forget(&rh->dp, oldest->peer)) {
        list_append(&departures->oldest_first, &oldest->node);
        return;
    }
    free(oldest);
    departures->count--;
}

void departures_add(rh_context *rh, rh_peer peer)
{
    struct departures *departures = &rh->departures;
    for (int tries = 0; tries < TRIES && departures->count >= REMEMBERED; tries++)
        forget_oldest(rh);
    struct departure *departure = malloc(sizeof *departure);
    if (!departure)
        return;
    departure->peer = peer;
    list_append(&departures->oldest_first, &departure->node);
    departures->count++;
}

rh_peer departures_find(rh_context *rh, const char *name, size_t length)
{
    list_for_each (departure, &rh->departures.oldest_first, struct departure, node) {
        const struct endpoint *endpoint = endpoint_find(&rh->dp, departure->peer);
        if (!endpoint || (!endpoint->tag.arrivals && !mailbox_holds(rh, departure->peer)))
            continue;
        const char *label = endpoint_name(endpoint);
        if (strcspn(label, " ") == length && !strncmp(label, name, length))
            return departure->peer;
    }
    return RH_ANY_PEER;
}

void departures_free(struct departures *departures)
{
    list_for_each (departure, &departures->oldest_first, struct departure, node)
        free(departure);
}
