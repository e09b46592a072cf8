/* A question spreads along every edge of the tree, from whichever rank was asked. It carries its route, by
 * which the reports go back, so that a relay keeps nothing. */
#include "oob/status/state.h"

#include <string.h>

enum { ROUTE_MAX = 2 * TREE_DEPTH_MAX };

/* A neighbour that has stopped reading gets no more; it will be called directly. */
static void pass_to(struct peer *peer, const struct peer *source, Wire__TreeQuery *tree_query)
{
    if (peer && peer != source && peer->connection && !peer->connection->backlog)
        control_send(peer, MESSAGE(TREE_QUERY, .tree_query = tree_query));
}

static void spread(struct oob *oob, const struct peer *source, const Wire__TreeQuery *tree_query)
{
    uint32_t route[ROUTE_MAX];
    Wire__TreeQuery onward = *tree_query;
    if (tree_query->n_route)
        memcpy(route, tree_query->route, tree_query->n_route * sizeof *route);
    route[onward.n_route++] = oob->rank;
    onward.route = route;
    pass_to(oob->job->parent_link.parent, source, &onward);
    list_for_each (child, &oob->job->tree.children, struct child, node)
        pass_to(child->peer, source, &onward);
}

void tree_query_begin(struct oob *oob, uint64_t client)
{
    Wire__TreeQuery tree_query = WIRE__TREE_QUERY__INIT;
    tree_query.client = client;
    spread(oob, NULL, &tree_query);
}

void tree_query_take_report(struct oob *oob, const Wire__TreeQuery *tree_query)
{
    if (!tree_query->n_route) {
        status_server_take_report(oob, tree_query);
        return;
    }
    Wire__TreeQuery back = *tree_query;
    struct peer *next = peer_find(oob, tree_query->route[--back.n_route]);
    if (next)
        control_send(next, MESSAGE(TREE_REPLY, .tree_reply = &back));
}

/* While the tree heals, it may have a cycle for a moment. */
static bool has_passed(const struct oob *oob, const Wire__TreeQuery *tree_query)
{
    for (size_t i = 0; i < tree_query->n_route; i++)
        if (tree_query->route[i] == oob->rank)
            return true;
    return false;
}

void tree_query_take(struct peer *peer, const Wire__TreeQuery *tree_query)
{
    struct oob *oob = peer->oob;
    if (!tree_query->n_route || tree_query->n_route >= ROUTE_MAX || has_passed(oob, tree_query))
        return;
    spread(oob, peer, tree_query);
    struct blob *report = status_server_report(oob);
    if (!report)
        return;
    Wire__TreeQuery answer = *tree_query;
    answer.rank = oob->rank;
    answer.report = (ProtobufCBinaryData){report->length, report->bytes};
    tree_query_take_report(oob, &answer);
    blob_release(report);
}
