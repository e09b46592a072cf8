/* A question spreads along every edge of the tree, from whichever rank was asked. It carries its route, by
 * which the reports go back, so that a relay keeps nothing. */
#include "oob/status/state.h"

#include <string.h>

enum { ROUTE_MAX = 2 * TREE_DEPTH_MAX };

/* A neighbour that has stopped reading gets no more; it will be called directly. */
static void pass_to(struct peer *peer, const struct peer *source, Wire__Sweep *sweep)
{
    if (peer && peer != source && peer->connection && !peer->connection->backlog)
        control_send(peer, MESSAGE(SWEEP, .sweep = sweep));
}

static void spread(struct oob *oob, const struct peer *source, const Wire__Sweep *sweep)
{
    uint32_t route[ROUTE_MAX];
    Wire__Sweep onward = *sweep;
    if (sweep->n_route)
        memcpy(route, sweep->route, sweep->n_route * sizeof *route);
    route[onward.n_route++] = oob->rank;
    onward.route = route;
    pass_to(oob->job->uplink.parent, source, &onward);
    list_for_each (child, &oob->job->tree.children, struct child, node)
        pass_to(child->peer, source, &onward);
}

void sweep_begin(struct oob *oob, uint64_t visitor)
{
    Wire__Sweep sweep = WIRE__SWEEP__INIT;
    sweep.visitor = visitor;
    spread(oob, NULL, &sweep);
}

void sweep_take_report(struct oob *oob, const Wire__Sweep *sweep)
{
    if (!sweep->n_route) {
        desk_take_report(oob, sweep);
        return;
    }
    Wire__Sweep back = *sweep;
    struct peer *next = peer_find(oob, sweep->route[--back.n_route]);
    if (next)
        control_send(next, MESSAGE(SWEPT, .swept = &back));
}

/* While the tree heals, it may have a cycle for a moment. */
static bool has_passed(const struct oob *oob, const Wire__Sweep *sweep)
{
    for (size_t i = 0; i < sweep->n_route; i++)
        if (sweep->route[i] == oob->rank)
            return true;
    return false;
}

void sweep_take_question(struct peer *peer, const Wire__Sweep *sweep)
{
    struct oob *oob = peer->oob;
    if (!sweep->n_route || sweep->n_route >= ROUTE_MAX || has_passed(oob, sweep))
        return;
    spread(oob, peer, sweep);
    struct blob *report = desk_report(oob);
    if (!report)
        return;
    Wire__Sweep answer = *sweep;
    answer.rank = oob->rank;
    answer.report = (ProtobufCBinaryData){report->length, report->bytes};
    sweep_take_report(oob, &answer);
    blob_release(report);
}
