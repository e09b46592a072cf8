#include "dataplane/endpoint_table.h"

#include "dataplane/rail/counters.h"
#include "dataplane/rma/flush.h"
#include "dataplane/tag/unexpected.h"

#include <stdlib.h>
#include <string.h>

static struct map_key key_of(rh_peer peer)
{
    return map_key((uint64_t)peer, 0);
}

/* A replaced endpoint is off the map, and lives only for the unexpected messages that point to it. */
static void free_spent(struct dataplane *dp)
{
    list_for_each (endpoint, &dp->replaced, struct endpoint, in_replaced) {
        if (endpoint->tag.unexpected_count)
            continue;
        counters_retire(endpoint);
        list_remove(&endpoint->in_replaced);
        list_remove(&endpoint->in_all);
        list_remove(&endpoint->in_scheduled);
        list_remove(&endpoint->rails.in_corked);
        list_remove(&endpoint->tag.in_handling);
        endpoint_free(endpoint);
    }
}

static void vacate(struct dataplane *dp, rh_peer peer)
{
    free(map_remove(&dp->final_statuses, key_of(peer)));
    struct endpoint *endpoint = map_remove(&dp->endpoints, key_of(peer));
    if (endpoint)
        list_append(&dp->replaced, &endpoint->in_replaced);
    dp->recent = NULL;
    free_spent(dp);
}

static void drop_unmatched(struct matcher *matcher, rh_peer peer)
{
    list_for_each (unmatched, &matcher->unmatched, struct unmatched, by_age)
        if (unmatched->peer == peer)
            unexpected_free(CONTAINER_OF(unmatched, struct unexpected, unmatched));
}

/* The program may still want the messages of the peer's last run. A collective must not take them for the new
 * run's. */
bool endpoint_table_meet(struct dataplane *dp, rh_peer peer, const char *name)
{
    dataplane_run_deferred(dp);
    struct endpoint *old = endpoint_find(dp, peer);
    struct unreported inherited = {0};
    if (old && endpoint_is_over(old)) {
        unreported_move(&inherited, &old->unreported);
        old->rma.lost_data = false;
    }
    bool is_new = !old || endpoint_is_over(old);
    if (is_new) {
        drop_unmatched(&dp->tag.team_matcher, peer);
        vacate(dp, peer);
    }

    rh_status status;
    struct endpoint *endpoint = endpoint_for(dp, peer, &status);
    if (!endpoint) {
        unreported_free(&inherited);
        return false;
    }
    free(endpoint->name);
    endpoint->name = strdup(name);
    if (is_new)
        endpoint->unreported = inherited;
    return true;
}

bool endpoint_table_forget(struct dataplane *dp, rh_peer peer)
{
    struct endpoint *endpoint = endpoint_find(dp, peer);
    if (endpoint && (endpoint->state != ENDPOINT_ENDED || endpoint->tag.unexpected_count))
        return false;
    if (endpoint)
        flush_note_forgetting(endpoint);
    vacate(dp, peer);
    return true;
}

void endpoint_table_drop_messages(struct dataplane *dp, rh_peer peer)
{
    drop_unmatched(&dp->tag.matcher, peer);
    drop_unmatched(&dp->tag.team_matcher, peer);
    struct endpoint *endpoint = endpoint_find(dp, peer);
    if (!endpoint)
        return;
    list_for_each (unexpected, &endpoint->tag.handled, struct unexpected, in_handled)
        unexpected_free(unexpected);
    endpoint->rma.lost_data = false;
}
