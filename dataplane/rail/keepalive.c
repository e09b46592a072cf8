#include "dataplane/rail/keepalive.h"

#include "dataplane/core/endpoint.h"

static struct map_key key_of(const struct rail *rail)
{
    return map_key(rail->link->path.group, 0);
}

/* A group that cannot be entered in the map just gets no further rails. */
static void probe(struct rail *rail)
{
    struct dataplane *dp = rail->endpoint->dp;
    rail->keepalive.probed = true;
    if (!rail->keepalive.watched_since)
        rail->keepalive.watched_since = dp->now;
    rail->link->kind->keep_alive(rail->link);
    if (rail->link->path.group && !map_get(&dp->rails.probed_rails, key_of(rail)))
        map_put(&dp->rails.probed_rails, key_of(rail), rail);
}

void keepalive_join(struct rail *rail)
{
    list_init(&rail->keepalive.group);
    if (!rail->link->kind->keep_alive || rail->link->path.same_host)
        return;
    struct rail *first = map_get(&rail->endpoint->dp->rails.probed_rails, key_of(rail));
    if (first)
        list_append(&first->keepalive.group, &rail->keepalive.group);
    else
        probe(rail);
}

void keepalive_leave(struct rail *rail)
{
    struct map *probed = &rail->endpoint->dp->rails.probed_rails;
    struct rail *next = list_first(&rail->keepalive.group, struct rail, keepalive.group);
    list_remove(&rail->keepalive.group);
    if (!rail->keepalive.probed)
        return;
    if (map_get(probed, key_of(rail)) == rail)
        map_remove(probed, key_of(rail));
    if (next)
        probe(next);
}

void keepalive_suspect_group(struct rail *rail, nanos since)
{
    list_for_each (other, &rail->keepalive.group, struct rail, keepalive.group) {
        if (other->state != RAIL_WORKING || other->keepalive.watched_since)
            continue;
        other->keepalive.watched_since = since;
        rail_ping(other);
    }
}
