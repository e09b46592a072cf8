#include "runtime/control/tombstones.h"

#include "dataplane/endpoint_table.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

/* Trying more than one for each that is added works off those that had to wait. */
enum { REMEMBERED = 64, TRIES = 4 };

struct tombstone {
    struct list node;
    rh_peer peer;
};

static void forget_oldest(rh_context *rh)
{
    struct tombstones *tombstones = &rh->tombstones;
    struct tombstone *oldest = list_pop(&tombstones->oldest_first, struct tombstone, node);
    if (control_rx_holds(rh, oldest->peer) || !endpoint_table_forget(&rh->dp, oldest->peer)) {
        list_append(&tombstones->oldest_first, &oldest->node);
        return;
    }
    free(oldest);
    tombstones->count--;
}

void tombstones_add(rh_context *rh, rh_peer peer)
{
    struct tombstones *tombstones = &rh->tombstones;
    for (int tries = 0; tries < TRIES && tombstones->count >= REMEMBERED; tries++)
        forget_oldest(rh);
    struct tombstone *tombstone = malloc(sizeof *tombstone);
    if (!tombstone)
        return;
    tombstone->peer = peer;
    list_append(&tombstones->oldest_first, &tombstone->node);
    tombstones->count++;
}

rh_peer tombstones_find(rh_context *rh, const char *name, size_t length)
{
    list_for_each (tombstone, &rh->tombstones.oldest_first, struct tombstone, node) {
        const struct endpoint *endpoint = endpoint_find(&rh->dp, tombstone->peer);
        if (!endpoint || (!endpoint->tag.unexpected_count && !control_rx_holds(rh, tombstone->peer)))
            continue;
        const char *label = endpoint_name(endpoint);
        if (strcspn(label, " ") == length && !strncmp(label, name, length))
            return tombstone->peer;
    }
    return RH_ANY_PEER;
}

void tombstones_free(struct tombstones *tombstones)
{
    list_for_each (tombstone, &tombstones->oldest_first, struct tombstone, node)
        free(tombstone);
}
