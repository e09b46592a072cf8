#include "oob/routing/state.h"

#include <stdlib.h>

#define GATHER_TIME (5 * MILLISECOND) /* for the other targets' receipts, which open their windows too */

enum { BACKLOG_MAX = 4 * 1024 * 1024, HOPS_MAX = 2 * TREE_DEPTH_MAX };

struct bundle {
    struct list node;
    uint64_t serial;
    struct peer *hop;
    struct blob *letter;
    Wire__Segment segment; /* owns its targets and offsets */
    size_t capacity;       /* of those */
};

static struct peer *next_hop(struct oob *oob, rh_peer target, const struct peer *came_from)
{
    struct peer *direct = peer_find(oob, target);
    if (direct && direct->connection)
        return direct;
    struct peer *child = tree_child_towards(oob, target);
    struct peer *hop = child ? child : oob->job->uplink.parent;
    return hop == came_from ? NULL : hop;
}

struct peer *route_first_hop(struct peer *peer)
{
    if (peer->number == peer->oob->rank)
        return NULL;
    return peer->association ? peer : next_hop(peer->oob, peer->number, NULL);
}

static void forward(struct peer *hop, Wire__Segment *segment)
{
    if (hop && hop->connection && (segment->receipt || hop->connection->backlog < BACKLOG_MAX))
        control_send(hop, MESSAGE(SEGMENT, .segment = segment));
}

/* ---- Bundles. One that cannot be made counts as lost on the way. ---- */

static bool add_target(struct bundle *bundle, uint32_t target, uint64_t offset)
{
    Wire__Segment *segment = &bundle->segment;
    if (segment->n_targets == bundle->capacity) {
        size_t capacity = 2 * bundle->capacity + 16;
        uint32_t *targets = realloc(segment->targets, capacity * sizeof *targets);
        segment->targets = targets ? targets : segment->targets;
        uint64_t *offsets = realloc(segment->offsets, capacity * sizeof *offsets);
        segment->offsets = offsets ? offsets : segment->offsets;
        if (!targets || !offsets)
            return false;
        bundle->capacity = capacity;
    }
    segment->targets[segment->n_targets++] = target;
    segment->offsets[segment->n_offsets++] = offset;
    return true;
}

static void bundle_free(struct bundle *bundle)
{
    list_remove(&bundle->node);
    blob_release(bundle->letter);
    free(bundle->segment.targets);
    free(bundle->segment.offsets);
    free(bundle);
}

/* The latest for these bytes and this neighbour, unless that would leave before bundle number `after`. */
static struct bundle *bundle_for(struct peer *hop, const Wire__Segment *segment, struct blob *letter,
                                 uint64_t after)
{
    struct routing *routing = &hop->oob->router->routing;
    struct map_key key = map_key((uintptr_t)segment->data.data, hop->rank);
    struct bundle *bundle = map_get(&routing->latest, key);
    if (bundle && bundle->serial > after)
        return bundle;
    bundle = malloc(sizeof *bundle);
    if (!bundle || !map_put(&routing->latest, key, bundle)) {
        free(bundle);
        return NULL;
    }
    *bundle = (struct bundle){.serial = ++routing->made, .hop = hop, .segment = *segment};
    bundle->letter = letter ? blob_hold(letter) : NULL;
    bundle->segment.n_targets = bundle->segment.n_offsets = 0;
    bundle->segment.targets = NULL;
    bundle->segment.offsets = NULL;
    list_append(&routing->bundles, &bundle->node);
    return bundle;
}

static void send_bundles(void *owner)
{
    struct routing *routing = &((struct oob *)owner)->router->routing;
    list_for_each (bundle, &routing->bundles, struct bundle, node) {
        if (bundle->segment.n_targets)
            forward(bundle->hop, &bundle->segment);
        bundle_free(bundle);
    }
    map_free(&routing->latest);
    routing->sent = routing->made;
}

void route_hurry(struct oob *oob)
{
    timer_set(&oob->router->routing.timer, 0);
}

void route_emit(struct flow *flow, Wire__Segment *segment, struct blob *letter)
{
    struct peer *peer = flow->peer;
    struct oob *oob = peer->oob;
    segment->origin = oob->rank;
    segment->target = peer->rank;
    segment->lane = (uint32_t)(flow - peer->routing->flows);
    if (peer->number == oob->rank) {
        flows_take_segment(peer, segment);
        return;
    }
    struct peer *hop = route_first_hop(peer);
    bool shared_or_behind =
        letter && (letter->references > 1 || flow->last_bundle > oob->router->routing.sent);
    if (!hop || peer->association || !shared_or_behind) {
        forward(hop, segment);
        return;
    }
    struct bundle *bundle = bundle_for(hop, segment, letter, flow->last_bundle);
    if (bundle && add_target(bundle, peer->rank, segment->offset))
        flow->last_bundle = bundle->serial;
    timer_hasten(&oob->router->routing.timer, oob_now(oob) + GATHER_TIME);
}

/* ---- Relaying ---- */

static void take_own(struct oob *oob, const Wire__Segment *segment)
{
    bool live = segment->origin < oob->size && news_status(oob, segment->origin) == RH_OK;
    struct peer *origin = live ? peer_get(oob, segment->origin) : NULL;
    if (origin)
        flows_take_segment(origin, segment);
}

static struct peer *onward_hop(struct peer *neighbour, const Wire__Segment *segment, uint32_t target)
{
    struct oob *oob = neighbour->oob;
    bool goes_on = target != oob->rank && target < oob->size && segment->hops < HOPS_MAX;
    return goes_on ? next_hop(oob, target, neighbour) : NULL;
}

/* The new bundles point into the message, so they leave at once. */
static void split(struct peer *neighbour, Wire__Segment *segment)
{
    struct oob *oob = neighbour->oob;
    bool own = false;
    for (size_t i = 0; i < MIN(segment->n_targets, segment->n_offsets); i++) {
        struct peer *hop = onward_hop(neighbour, segment, segment->targets[i]);
        struct bundle *bundle = hop ? bundle_for(hop, segment, NULL, 0) : NULL;
        if (bundle)
            add_target(bundle, segment->targets[i], segment->offsets[i]);
        if (segment->targets[i] == oob->rank) {
            own = true;
            segment->offset = segment->offsets[i];
        }
    }
    send_bundles(oob);
    if (own)
        take_own(oob, segment);
}

void route_take(struct peer *neighbour, Wire__Segment *segment)
{
    struct oob *oob = neighbour->oob;
    if (!oob->joined || segment->lane >= LANE_COUNT)
        return;
    segment->hops++;
    if (neighbour->association)
        flows_take_segment(neighbour, segment);
    else if (segment->n_targets)
        split(neighbour, segment);
    else if (segment->target == oob->rank)
        take_own(oob, segment);
    else
        forward(onward_hop(neighbour, segment, segment->target), segment);
}

void routing_init(struct oob *oob)
{
    list_init(&oob->router->routing.bundles);
    timer_init(&oob->router->routing.timer, &oob->timers, send_bundles, oob);
}

void routing_free(struct oob *oob)
{
    list_for_each (bundle, &oob->router->routing.bundles, struct bundle, node)
        bundle_free(bundle);
    map_free(&oob->router->routing.latest);
}
