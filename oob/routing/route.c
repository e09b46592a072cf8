#include "oob/routing/state.h"

#include <stdlib.h>

#define GATHER_TIME (5 * MILLISECOND) /* for the other targets' acks, which open their windows too */

enum { BACKLOG_MAX = 4 * 1024 * 1024, HOPS_MAX = 2 * TREE_DEPTH_MAX };

struct multicast {
    struct list node;
    uint64_t serial;
    struct peer *hop;
    struct blob *message;
    Wire__Segment segment; /* owns its targets and offsets */
    size_t capacity;       /* of those */
};

static struct peer *next_hop(struct oob *oob, rh_peer target, const struct peer *came_from)
{
    struct peer *direct = peer_find(oob, target);
    if (direct && direct->connection)
        return direct;
    struct peer *child = tree_child_towards(oob, target);
    struct peer *hop = child ? child : oob->job->parent_link.parent;
    return hop == came_from ? NULL : hop;
}

struct peer *route_first_hop(struct peer *peer)
{
    if (peer->number == peer->oob->rank)
        return NULL;
    return peer->session ? peer : next_hop(peer->oob, peer->number, NULL);
}

static void forward(struct peer *hop, Wire__Segment *segment)
{
    if (hop && hop->connection && (segment->ack || hop->connection->backlog < BACKLOG_MAX))
        control_send(hop, MESSAGE(SEGMENT, .segment = segment));
}

/* ---- Multicasts. One that cannot be made counts as lost on the way. ---- */

static bool add_target(struct multicast *multicast, uint32_t target, uint64_t offset)
{
    Wire__Segment *segment = &multicast->segment;
    if (segment->n_targets == multicast->capacity) {
        size_t capacity = 2 * multicast->capacity + 16;
        uint32_t *targets = realloc(segment->targets, capacity * sizeof *targets);
        segment->targets = targets ? targets : segment->targets;
        uint64_t *offsets = realloc(segment->offsets, capacity * sizeof *offsets);
        segment->offsets = offsets ? offsets : segment->offsets;
        if (!targets || !offsets)
            return false;
        multicast->capacity = capacity;
    }
    segment->targets[segment->n_targets++] = target;
    segment->offsets[segment->n_offsets++] = offset;
    return true;
}

static void multicast_free(struct multicast *multicast)
{
    list_remove(&multicast->node);
    blob_release(multicast->message);
    free(multicast->segment.targets);
    free(multicast->segment.offsets);
    free(multicast);
}

/* The latest for these bytes and this neighbour, unless that would leave before multicast number `after`. */
static struct multicast *multicast_for(struct peer *hop, const Wire__Segment *segment, struct blob *message,
                                       uint64_t after)
{
    struct router *router = hop->oob->router;
    struct map_key key = map_key((uintptr_t)segment->data.data, hop->rank);
    struct multicast *multicast = map_get(&router->latest, key);
    if (multicast && multicast->serial > after)
        return multicast;
    multicast = map_put_new(&router->latest, key, sizeof *multicast);
    if (!multicast)
        return NULL;
    *multicast = (struct multicast){.serial = ++router->made, .hop = hop, .segment = *segment};
    multicast->message = message ? blob_hold(message) : NULL;
    multicast->segment.n_targets = multicast->segment.n_offsets = 0;
    multicast->segment.targets = NULL;
    multicast->segment.offsets = NULL;
    list_append(&router->multicasts, &multicast->node);
    return multicast;
}

static void send_multicasts(void *owner)
{
    struct router *router = ((struct oob *)owner)->router;
    list_for_each (multicast, &router->multicasts, struct multicast, node) {
        if (multicast->segment.n_targets)
            forward(multicast->hop, &multicast->segment);
        multicast_free(multicast);
    }
    map_free(&router->latest);
    router->sent = router->made;
}

void route_emit(struct flow *flow, Wire__Segment *segment, struct blob *message)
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
    bool shared_or_behind = message && (message->references > 1 || flow->last_multicast > oob->router->sent);
    if (!hop || peer->session || !shared_or_behind) {
        forward(hop, segment);
        return;
    }
    struct multicast *multicast = multicast_for(hop, segment, message, flow->last_multicast);
    if (multicast && add_target(multicast, peer->rank, segment->offset))
        flow->last_multicast = multicast->serial;
    timer_hasten(&oob->router->timer, oob_now(oob) + GATHER_TIME);
}

/* ---- Relaying ---- */

static void take_own(struct oob *oob, const Wire__Segment *segment)
{
    bool live = segment->origin < oob->size && membership_status(oob, segment->origin) == RH_OK;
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

/* The new multicasts point into the message, so they leave at once. */
static void split(struct peer *neighbour, Wire__Segment *segment)
{
    struct oob *oob = neighbour->oob;
    bool own = false;
    for (size_t i = 0; i < MIN(segment->n_targets, segment->n_offsets); i++) {
        struct peer *hop = onward_hop(neighbour, segment, segment->targets[i]);
        struct multicast *multicast = hop ? multicast_for(hop, segment, NULL, 0) : NULL;
        if (multicast)
            add_target(multicast, segment->targets[i], segment->offsets[i]);
        if (segment->targets[i] == oob->rank) {
            own = true;
            segment->offset = segment->offsets[i];
        }
    }
    send_multicasts(oob);
    if (own)
        take_own(oob, segment);
}

void route_take(struct peer *neighbour, Wire__Segment *segment)
{
    struct oob *oob = neighbour->oob;
    if (!oob->joined || segment->lane >= LANE_COUNT)
        return;
    segment->hops++;
    if (neighbour->session)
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
    list_init(&oob->router->multicasts);
    timer_init(&oob->router->timer, &oob->timers, send_multicasts, oob);
}

void routing_free(struct oob *oob)
{
    list_for_each (multicast, &oob->router->multicasts, struct multicast, node)
        multicast_free(multicast);
    map_free(&oob->router->latest);
}
