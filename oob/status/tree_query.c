/* A question spreads along every edge of the tree, from whichever rank was asked. It carries its route, by
 * which the reports go back, so that a relay keeps nothing. */
#include "oob/status/state.h"

#include <string.h>

enum { ROUTE_MAX = 2 * TREE_DEPTH_MAX };

/* A neighbour that has stopped reading gets no more; it will be called directly. */
static void pass_to(struct peer *peer, const struct peer *source, Wire__TreeQuery *query)
{
    if (peer && peer != source && peer->connection && !peer->connection->backlog)
        control_send(peer, MESSAGE(TREE_QUERY, .tree_query = query));
}

static void spread(struct oob *oob, const struct peer *source, const Wire__TreeQuery *query)
{
    uint32_t route[ROUTE_MAX];
    Wire__TreeQuery onward = *query;
    if (query->n_route)
        memcpy(route, query->route, query->n_route * sizeof *route);
    route[onward.n_route++] = oob->rank;
    onward.route = route;
    pass_to(oob->job->parent_link.parent, source, &onward);
    list_for_each (child, &oob->job->tree.children, struct child, node)
        pass_to(child->peer, source, &onward);
}

void tree_query_begin(struct oob *oob, uint64_t client)
{
    Wire__TreeQuery query = WIRE__TREE_QUERY__INIT;
    query.client = client;
    spread(oob, NULL, &query);
}

void tree_query_take_report(struct oob *oob, const Wire__TreeQuery *query)
{
    if (!query->n_route) {
        status_server_take_report(oob, query);
        return;
    }
    Wire__TreeQuery back = *query;
    struct peer *next = peer_find(oob, query->route[--back.n_route]);
    if (next)
        control_send(next, MESSAGE(TREE_REPLY, .tree_reply = &back));
}

void tree_query_take(struct peer *peer, const Wire__TreeQuery *query)
{
    struct oob *oob = peer->oob;
    /* While the tree heals, it may have a cycle for a moment. */
    if (!query->n_route || query->n_route >= ROUTE_MAX ||
        ranks_include(query->route, query->n_route, oob->rank))
        return;
    spread(oob, peer, query);
    struct blob *report = oob_report(oob);
    if (!report)
        return;
    Wire__TreeQuery answer = *query;
    answer.rank = oob->rank;
    answer.report = (ProtobufCBinaryData){report->length, report->bytes};
    tree_query_take_report(oob, &answer);
    blob_release(report);
}
