#include "dataplane/expel.h"

#include "dataplane/rail/tx.h"
#include "dataplane/rx.h"

static const nanos TELLING_TIME = SECOND;

void expel_begin(struct endpoint *endpoint)
{
    if (endpoint->team.expelling_since)
        return;
    endpoint->team.expelling_since = endpoint->dp->now;
    tx_urgent(endpoint, &(struct frame){.kind = FRAME_EXPEL, .flags = FRAME_ACK_NOW});
    endpoint_arm_timer(endpoint);
}

/* What a proxy has taken may still be lost. */
static bool is_in_its_host(const struct endpoint *endpoint)
{
    struct rail *primary = endpoint->rails.primary;
    if (!primary || primary->state != RAIL_WORKING)
        return false;
    return !rail_holds_order(primary) ||
           (!primary->cursor && !primary->reserved.start && !primary->link->path.proxied &&
            primary->link->kind->health(primary->link).idle);
}

nanos expel_check(struct endpoint *endpoint)
{
    if (!endpoint->team.expelling_since)
        return NEVER;
    endpoint->team.knows_of_expulsion = is_in_its_host(endpoint);
    if (!endpoint->team.knows_of_expulsion &&
        endpoint->dp->now - endpoint->team.expelling_since < TELLING_TIME)
        return HEALTH_TICK;
    list_for_each (rail, &endpoint->rails.all, struct rail, node)
        rx_drain(rail);
    endpoint_fail(endpoint, RH_PEER_ABORTED, "was expelled");
    return NEVER;
}
