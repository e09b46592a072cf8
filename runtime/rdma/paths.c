/* Which pairs of ports are tried, and when. No port takes part in two rails to one peer. Of the pairs that
 * are free, those that have not failed go first, and then those whose addresses are nearest. So two fabrics
 * that look alike are told apart by trying them, and a port whose partner has failed finds another. */
#include "runtime/rdma/state.h"

#include <stdlib.h>

static const nanos FIRST_PAUSE = 100 * MILLISECOND;
static const nanos PAUSE_AFTER_STALL = SECOND; /* which has held up the traffic, as the next one would */
static const nanos PAUSE_MAX = 4 * SECOND;
static const nanos UNPROVEN_PAUSE_MAX = 64 * SECOND;

struct rdma_path *path_add(struct rdma_peer *peer, const struct named_port *local,
                           const struct named_port *remote)
{
    struct rdma_path *path = malloc(sizeof *path);
    if (!path)
        return NULL;
    *path = (struct rdma_path){.peer = peer, .local = *local, .remote = *remote};
    list_append(&peer->paths, &path->node);
    return path;
}

void path_rest(struct rdma_path *path, nanos now)
{
    const struct rail *rail = path->link ? path->link->rail : NULL;
    if (rail)
        path->pause = rail->closing.stalled ? PAUSE_AFTER_STALL : FIRST_PAUSE;
    else
        path->pause =
            MIN(2 * MAX(path->pause, FIRST_PAUSE), path->has_worked ? PAUSE_MAX : UNPROVEN_PAUSE_MAX);
    path->due = now + path->pause;
    path->state = PATH_IDLE;
    path->link = NULL;
}

struct candidate {
    const struct named_port *local;
    const struct named_port *remote;
    struct rdma_path *path; /* NULL if it has never been tried */
};

/* Two hosts may have the same address, on networks of their own. */
static bool may_work(const struct rdma_peer *peer, const struct candidate *pair)
{
    return rdma_port_may_reach(&pair->local->port, &pair->remote->port) &&
           (peer->same_host || !rdma_port_same_address(&pair->local->port, &pair->remote->port));
}

/* Also finds the pair's path. */
static bool is_free(const struct rdma_peer *peer, struct candidate *pair)
{
    list_for_each (path, &peer->paths, struct rdma_path, node) {
        if (path->link && (path->local.unit == pair->local->unit || path->remote.unit == pair->remote->unit))
            return false;
        if (rdma_port_same_address(&path->local.port, &pair->local->port) &&
            rdma_port_same_address(&path->remote.port, &pair->remote->port))
            pair->path = path;
    }
    return true;
}

/* A pair that has just failed for the first time keeps its turn, so that the rails stay as they were. */
static nanos penalty_of(const struct candidate *pair)
{
    return pair->path && pair->path->pause > FIRST_PAUSE ? pair->path->pause : 0;
}

static bool is_better(const struct candidate *one, const struct candidate *other)
{
    if (penalty_of(one) != penalty_of(other))
        return penalty_of(one) < penalty_of(other);
    return rdma_port_nearness(&one->local->port, &one->remote->port) >
           rdma_port_nearness(&other->local->port, &other->remote->port);
}

static struct candidate best_candidate(const struct rdma_peer *peer, nanos now)
{
    const struct local_ports *own = &peer->connector->ports;
    struct candidate best = {0};
    for (size_t i = 0; i < own->count * peer->port_count; i++) {
        struct candidate pair = {&own->items[i / peer->port_count], &peer->ports[i % peer->port_count], NULL};
        if (may_work(peer, &pair) && is_free(peer, &pair) && (!pair.path || pair.path->due <= now) &&
            (!best.local || is_better(&pair, &best)))
            best = pair;
    }
    return best;
}

struct rdma_path *paths_choose(struct rdma_peer *peer, nanos now)
{
    struct candidate best = best_candidate(peer, now);
    struct rdma_path *path = best.path || !best.local ? best.path : path_add(peer, best.local, best.remote);
    if (path) {
        path->local = *best.local; /* whose GID may have another index by now */
        path->remote = *best.remote;
    }
    return path;
}

bool paths_have_all_failed(const struct rdma_peer *peer)
{
    list_for_each (path, &peer->paths, struct rdma_path, node)
        if (path->has_worked || path->link)
            return false;
    return !best_candidate(peer, 0).local;
}
